"""Lightning's Trainer and Fabric train on the device, to the weights that they reach on the CPU."""

import importlib

import pytest
import torch
from torch import nn

import torch_bridge  # noqa: F401
from tests.distributed.launching import AS_TWO_NODES, torchrun

lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.sweep

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
PRECISIONS = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def batches(size=8):
    x = torch.randn(32, 4, generator=torch.Generator().manual_seed(0))
    return torch.utils.data.DataLoader(x, batch_size=size)


class Steps:
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers, self.seen = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4)), set()

    def forward(self, x):
        y = self.layers(x)
        self.seen.add((y.device.type, y.dtype))
        return nn.functional.mse_loss(y, x.sin())

    def training_step(self, x):
        return self(x)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.3)


class Model(Steps, lightning.LightningModule):
    pass


def with_trainer(size=8, package=lightning, kind=Model, **options):
    package.Trainer(max_epochs=2, **QUIET, **options).fit(model := kind(), batches(size))
    return model


def with_fabric(size=8, **options):
    fabric, model = lightning.Fabric(**options), Model()
    fabric.launch()
    wrapped, optimizer = fabric.setup(model, model.configure_optimizers())
    for x in [*fabric.setup_dataloaders(batches(size))] * 2:
        optimizer.zero_grad()
        fabric.backward(wrapped(x))
        optimizer.step()
    return model.cpu()


@pytest.mark.parametrize("train", [with_trainer, with_fabric])
@pytest.mark.parametrize(
    "accelerator, precision", [("auto", "32-true"), ("gpu", "32-true"), *(("ocl", each) for each in PRECISIONS)]
)
def test_one_device(train, accelerator, precision):
    model, expected = train(accelerator=accelerator, precision=precision), train(accelerator="cpu")
    assert (model.seen, expected.seen) == ({("ocl", PRECISIONS[precision])}, {("cpu", torch.float32)})
    tolerance = 1e-5 if precision == "32-true" else 1e-2
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=tolerance)


def test_the_package_with_the_older_name():
    package = importlib.import_module("pytorch_lightning")
    model = with_trainer(package=package, kind=type("Older", (Steps, package.LightningModule), {}))
    assert model.seen == {("ocl", torch.float32)}


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match=r"devices=\[99\] does not name"):
        lightning.Trainer(accelerator="ocl", devices=[99], **QUIET)


@pytest.mark.parametrize("train", [with_trainer, with_fabric])
def test_ddp_gives_the_weights_of_one_process_on_the_joined_batch(train, tmp_path):
    (script := tmp_path / "train.py").write_text(f"""if True:
        {AS_TWO_NODES}
        import sys, torch
        from {__name__} import {train.__name__} as train
        loader = torch.utils.data.DistributedSampler.__init__
        torch.utils.data.DistributedSampler.__init__ = lambda *it, **named: loader(*it, **named | dict(shuffle=False))
        model = train(4, accelerator="auto", strategy="ddp", devices=1, num_nodes=2)
        assert model.seen == {{("ocl", torch.float32)}}
        torch.save(model.state_dict(), sys.argv[1] + os.environ["RANK"])
    """)
    torchrun(script, tmp_path / "rank")
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"rank{rank}"), train(accelerator="cpu").state_dict())
