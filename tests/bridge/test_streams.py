import contextlib
import time

import pyopencl as cl
import pytest
import torch

from clgen.errors import NoDeviceError
from torch_bridge.device import state


@contextlib.contextmanager
def stalled_device():
    """Nothing that is enqueued within the block can run before it ends."""
    device = state.device()
    gate = cl.UserEvent(device.context)
    cl.enqueue_barrier(device.queue.handle, wait_for=[gate])
    try:
        yield
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)


@pytest.fixture
def x():
    x = torch.ones(8).to("ocl")
    x.add_(x)  # built before any stall
    torch.ocl.synchronize()
    return x


@pytest.mark.parametrize("make", [torch.ocl.Event, torch.Event, lambda **options: torch.Event("ocl", **options)])
def test_events_follow_the_work_and_time_it(make, x):
    start, end, untimed = make(enable_timing=True), make(enable_timing=True), make()
    assert end.query() and isinstance(end, torch.Event)
    began = time.perf_counter()
    start.record()
    start.synchronize()
    with stalled_device():
        x.add_(x)
        end.record(), untimed.record()
        time.sleep(0.02)
        assert start.query() and not end.query() and not untimed.query()
    untimed.synchronize()
    assert end.query() and untimed.query() and end.device == x.device
    assert 19 <= start.elapsed_time(end) == -end.elapsed_time(start) <= 1000 * (time.perf_counter() - began)
    assert x.tolist() == [4] * 8


def test_the_host_times_a_device_that_has_no_clock(x, monkeypatch):
    monkeypatch.setattr(state.device().queue.timer, "has_clock", False)
    test_events_follow_the_work_and_time_it(torch.ocl.Event, x)
    began = time.perf_counter()
    with state.device().trace() as launches:
        x.add_(x)
    (launch,) = launches
    assert 1 < launch.duration_us < 1e6 * (time.perf_counter() - began)


@pytest.mark.parametrize(
    "make",
    [
        torch.ocl.Stream,
        torch.ocl.default_stream,
        torch.accelerator.current_stream,
        torch.Stream,
        lambda: torch.Stream("ocl", priority=-1),
    ],
)
def test_every_stream_is_the_one_queue(make, x):
    stream = make()
    assert isinstance(stream, torch.Stream) and stream == torch.ocl.current_stream() and stream.device == x.device
    assert stream.query()
    with stalled_device(), torch.ocl.stream(stream), stream:
        stream.wait_stream(torch.ocl.current_stream())
        x.add_(x)
        assert not stream.query()
        event = stream.record_event()
        stream.wait_event(event)
        x.record_stream(stream)
    stream.synchronize()
    assert stream.query() and event.query()
    x.add_(x)
    while not stream.query():
        time.sleep(0.001)
    assert x.add_(x).tolist() == [16] * 8 and stream.query()


def test_compiled_code_can_use_them(x):
    def double(x):
        with torch.Stream():
            y = x + x
        event = torch.Event()
        event.record()
        event.synchronize()
        return y

    assert torch.compile(double, backend="eager")(x).tolist() == [4] * 8


def test_misuse_is_named():
    timed, untimed = torch.ocl.Event(enable_timing=True), torch.ocl.Event()
    with pytest.raises(ValueError, match="have been recorded"):
        timed.elapsed_time(timed)
    timed.record(), untimed.record()
    with pytest.raises(ValueError, match="enable_timing=True"):
        timed.elapsed_time(untimed)
    with pytest.raises(TypeError, match="Expected a stream of ocl"):
        timed.record(torch.Stream("cpu"))
    with pytest.raises(NotImplementedError, match="another process"):
        torch.Event(interprocess=True)
    with pytest.raises(NoDeviceError):
        torch.ocl.Stream(99)


def test_other_devices_keep_their_streams_and_events():
    class Own(torch.Event):
        pass

    assert (
        type(torch.Stream("cpu")) is torch.ocl.Stream.__base__ and type(torch.Event("cpu")) is torch.ocl.Event.__base__
    )
    assert type(Own("cpu")) is Own and issubclass(Own, torch.Event)
    assert issubclass(torch.ocl.Stream, torch.Stream) and not isinstance(torch.Stream("cpu"), torch.Event)
