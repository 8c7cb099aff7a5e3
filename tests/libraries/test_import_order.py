"""The libraries may be imported before the device or after it. It imports none of them."""

import importlib.util

import pytest

from tests.bridge.device_helpers import run_program

pytestmark = pytest.mark.sweep

PACKAGES = {"bitsandbytes", "optimum", "safetensors", "torchao", "transformers"}
THEIRS = "import bitsandbytes, optimum.quanto, safetensors, torchao.quantization, transformers.modeling_utils"
OURS = "import torch_bridge"


@pytest.mark.parametrize("first, second", [(THEIRS, OURS), (OURS, THEIRS)], ids=["theirs first", "ours first"])
def test_each_is_adapted_in_either_order(first, second):
    if missing := [name for name in PACKAGES if importlib.util.find_spec(name) is None]:
        pytest.skip(f"needs {missing}")
    run_program(f"""
        import sys, torch, warnings
        warnings.filterwarnings("error", "clgen does not know")
        {first}
        assert {first == THEIRS} or not {PACKAGES} & set(sys.modules)
        {second}
        for name in ("bitsandbytes::gemm_4bit", "quanto::qbytes_mm", "mslk::bf16i4bf16_rowwise"):
            assert torch_bridge.compat.library.has_kernel(name), name
        model = transformers.PreTrainedModel
        for function in (transformers.GenerationMixin._valid_auto_compile_criteria, model.set_use_kernels):
            assert "torch_bridge" in function.__code__.co_filename
    """)
