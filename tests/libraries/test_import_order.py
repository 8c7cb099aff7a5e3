"""The libraries may be imported before the device or after it. It imports none of them."""

import importlib.util

import pytest

from tests.bridge.device_helpers import run_program

pytestmark = pytest.mark.sweep

MODULES = """
    accelerate bitsandbytes diffusers.models.modeling_utils lightning optimum.quanto safetensors sentence_transformers
    torchao.quantization transformers.pipelines transformers.trainer
""".split()  # noqa: SIM905
PACKAGES = {name.partition(".")[0] for name in MODULES}
THEIRS = f"import {', '.join(MODULES)}"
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
        assert transformers.TrainingArguments(bf16=True).device.type == "ocl"
        assert lightning.Fabric().device.type == lightning.Trainer(logger=False).strategy.root_device.type == "ocl"
        assert sentence_transformers.util.get_device_name() == "ocl:0"
        assert diffusers.utils.torch_utils.get_device() == "ocl"
    """)
