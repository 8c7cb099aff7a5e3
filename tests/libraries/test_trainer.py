"""transformers' Trainer finds the device by itself."""

import pytest
import torch

import torch_bridge  # noqa: F401
from tests.distributed.launching import AS_TWO_NODES, torchrun

transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")
pytestmark = pytest.mark.sweep


@pytest.fixture(autouse=True)
def fresh_accelerate():
    yield
    forget_the_device()


def forget_the_device():
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)


def train(folder, dropout=0.0, resume=None, size=4, **options):
    """Returns the weights, and the device and dtype of the products."""
    forget_the_device()
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32, attention_dropout=dropout, **sizes))
    seen = set()
    model.lm_head.register_forward_hook(lambda layer, given, result: seen.add((result.device.type, result.dtype)))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (16, 6))]
    options = {"optim": "sgd", "learning_rate": 0.5, "max_steps": 4, "save_steps": 2, "report_to": []} | options
    arguments = transformers.TrainingArguments(folder, per_device_train_batch_size=size, disable_tqdm=True, **options)
    transformers.Trainer(model, arguments, train_dataset=rows).train(resume_from_checkpoint=resume)
    return model.cpu().state_dict(), seen


@pytest.mark.parametrize(
    "options, dtype, tolerance",
    [({}, torch.float32, 1e-5), ({"bf16": True}, torch.bfloat16, 1e-2), ({"fp16": True}, torch.float16, 2e-3)],
    ids=str,
)
def test_it_reaches_the_cpus_weights(options, dtype, tolerance, tmp_path):
    (actual, seen), (expected, on_cpu) = train(tmp_path, **options), train(tmp_path, use_cpu=True)
    assert (seen, on_cpu) == ({("ocl", dtype)}, {("cpu", torch.float32)})
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def test_a_resumed_run_draws_the_same_dropout(tmp_path):
    options = {"dropout": 0.5, "optim": "adamw_torch_fused", "learning_rate": 0.01}
    whole, _ = train(tmp_path, **options)
    resumed, _ = train(tmp_path / "again", resume=str(tmp_path / "checkpoint-2"), **options)
    torch.testing.assert_close(resumed, whole, rtol=0, atol=1e-6)


def test_two_ranks_give_the_weights_of_one_process_on_the_joined_batch(tmp_path):
    (script := tmp_path / "train.py").write_text(f"""if True:
        {AS_TWO_NODES}
        import sys, torch
        from {__name__} import train
        weights, seen = train(sys.argv[1], size=2)
        assert seen == {{("ocl", torch.float32)}} and torch.distributed.get_world_size() == 2
        torch.save(weights, sys.argv[1] + os.environ["RANK"])
    """)
    torchrun(script, tmp_path / "rank")
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"rank{rank}"), train(tmp_path, use_cpu=True)[0])
