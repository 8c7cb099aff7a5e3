"""Assertions about a tensor's value. They wait for the device, so that the error comes from the line that asked."""

from torch import Tensor

from torch_bridge.dispatch import aten, composite


@composite(aten._assert_async.default, aten._assert_async.msg)
def assert_async(condition: Tensor, message: str = "Expected Tensor with single nonzero value, but got zero") -> None:
    if not condition.is_nonzero():
        raise RuntimeError(message or "Assertion is failed")


@composite(aten._functional_assert_async.msg)
def functional_assert_async(condition: Tensor, message: str, token: Tensor) -> Tensor:
    assert_async(condition, message)
    return token.clone()
