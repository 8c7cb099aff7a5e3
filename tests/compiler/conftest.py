import pytest
import torch

from torch_bridge.device import state


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def launches():
    """The kernels that a warmed-up call launches."""

    def count(function, *arguments):
        function(*arguments)
        with state.device().trace() as traced:
            function(*arguments)
        return [launch.kernel_name for launch in traced]

    return count
