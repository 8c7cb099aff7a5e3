from types import SimpleNamespace

import pyopencl as cl
import pytest

from clgen.config import config
from clgen.errors import NoDeviceError
from clgen.runtime import list_devices, open_device
from clgen.runtime.driver import discovery, quirks

NVIDIA = {
    "vendor": "NVIDIA Corporation",
    "extensions": "cl_khr_fp64 cl_nv_device_attribute_query",
    "get_info": {cl.device_info.COMPUTE_CAPABILITY_MAJOR_NV: 9, cl.device_info.COMPUTE_CAPABILITY_MINOR_NV: 0}.get,
}
AMD = {
    "vendor": "Advanced Micro Devices, Inc.",
    "extensions": "cl_amd_device_attribute_query",
    "get_info": {cl.device_info.BOARD_NAME_AMD: "Radeon RX 6800"}.get,
}


def fake_platform(name, *devices):
    platform = SimpleNamespace(name=name)
    common = {
        "platform": platform,
        "type": cl.device_type.GPU,
        "vendor": "Acme",
        "extensions": "",
        "available": True,
        "compiler_available": True,
        "version": "OpenCL 3.0",
        "profile": "FULL_PROFILE",
        "host_unified_memory": False,
        "driver_version": "1",
        "max_compute_units": 4,
        "max_work_group_size": 2048,
        "max_work_item_sizes": [1024, 1024, 64],
        "local_mem_size": 32768,
        "global_mem_size": 2**32,
        "max_mem_alloc_size": 2**30,
        "preferred_vector_width_float": 8,
        "max_parameter_size": 1024,
    }
    platform.get_devices = lambda: [SimpleNamespace(**common | device) for device in devices]
    return platform


def fail(*arguments):
    raise cl.LogicError(cl._cl._ErrorRecord(msg="", code=cl.status_code.INVALID_PLATFORM, routine="clGetDeviceIDs"))


@pytest.fixture
def install(monkeypatch):
    monkeypatch.setattr(discovery, "_all_devices", discovery._all_devices.__wrapped__)
    monkeypatch.setattr(config, "visible_devices", None)
    return lambda *platforms: monkeypatch.setattr(cl, "get_platforms", lambda: platforms)


@pytest.fixture
def workstation(install):
    cpu = fake_platform("Portable Computing Language", {"name": "cpu", "type": cl.device_type.CPU})
    twins = [fake_platform("NVIDIA CUDA", *[{"name": "H100", **NVIDIA}] * 2) for _ in range(2)]
    install(cpu, *twins, fake_platform("Clover"), fake_platform("AMD APP", {"name": "gfx1030:xnack-", **AMD}))


def test_gpus_come_first_and_each_card_once(workstation):
    assert [(info.index, info.name, info.vendor, info.architecture, info.has_float64) for info in list_devices()] == [
        (0, "H100", "nvidia", "nvidia-sm_90", True),
        (1, "H100", "nvidia", "nvidia-sm_90", True),
        (2, "Radeon RX 6800 (gfx1030:xnack-)", "amd", "amd-gfx1030", False),
        (3, "cpu", "Acme", "cpu-pocl-simd8", False),
    ]
    assert list_devices()[0].max_group_size == 1024


def test_visible_devices_are_renumbered(workstation):
    config.visible_devices = "3,0"
    assert [(info.index, info.name) for info in list_devices()] == [(0, "cpu"), (1, "H100")]
    for index in (2, -1, "0"):
        with pytest.raises(NoDeviceError, match=r"(?s)0: cpu .*1: H100 .*CLGEN_VISIBLE_DEVICES hides 2"):
            open_device(index)
    config.visible_devices = "9,3"
    with pytest.warns(RuntimeWarning, match="names device 9"):
        assert [info.name for info in list_devices()] == ["cpu"]


def test_what_cannot_work_is_skipped_with_a_warning(install):
    old = fake_platform("Clover", {"name": "old", "version": "OpenCL 1.1 Mesa"})
    install(SimpleNamespace(name="Broken", get_devices=fail), old, fake_platform("Good", {"name": "card"}))
    with pytest.warns(RuntimeWarning) as caught:
        assert [info.name for info in list_devices()] == ["card"]
    assert "Broken" in str(caught[0].message) and "old" in str(caught[1].message)


def test_an_embedded_device_needs_64_bit_integers(install):
    cards = ({"name": name, "profile": "EMBEDDED_PROFILE", "extensions": name} for name in ("", "cles_khr_int64"))
    install(fake_platform("Board", *cards))
    with pytest.warns(RuntimeWarning, match="no 64-bit integers"):
        assert [info.name for info in list_devices()] == ["cles_khr_int64"]


@pytest.mark.parametrize(
    ("units", "version", "per_core", "expected"),
    [
        (512, 12 << 22 | 55 << 14 | 8, 16, (32, "intel-xe-hpg")),
        (96, 12 << 22, 16, (6, "intel-xe-lp")),
        (160, 20 << 22 | 1 << 14 | 4, 8, (20, "intel-xe2")),
        (512, 12 << 16 | 7 << 8, 16, (32, "intel-gen12.7")),
        (24, 0, 0, (3, "")),
    ],
)
def test_intels_execution_units_are_counted_in_cores(install, monkeypatch, units, version, per_core, expected):
    monkeypatch.setattr(quirks, "_query", lambda device, name, kind: [{0x4250: version, 0x4254: per_core}[name]])
    card = {"name": "Arc", "max_compute_units": units, "extensions": "cl_intel_device_attribute_query"}
    install(fake_platform("Intel(R) OpenCL Graphics", card | {"host_unified_memory": True}))
    (info,) = list_devices()
    assert (info.compute_units, info.architecture) == expected
    assert info.has_watchdog and info.shares_memory and quirks.reports_exhaustion_late(info)


def test_with_no_driver_the_error_says_what_to_install(install, monkeypatch):
    monkeypatch.setattr(cl, "get_platforms", fail)
    assert list_devices() == []
    with pytest.raises(NoDeviceError) as caught:
        open_device(0)
    for advice in ("NVIDIA", "AMD", "Intel", "RUSTICL_ENABLE", 'pip install "pyopencl[pocl]"'):
        assert advice in str(caught.value)


@pytest.mark.parametrize(("index", "required", "limit"), [(0, 1024, 1024), (0, 0, 256), (2, 1024, 256)])
def test_only_nvidia_is_trusted_above_the_limit_that_it_reports(workstation, index, required, limit):
    query = cl.kernel_work_group_info
    answers = {query.WORK_GROUP_SIZE: 256, query.COMPILE_WORK_GROUP_SIZE: [required, 1, 1]}
    kernel = SimpleNamespace(get_work_group_info=lambda name, device: answers[name])
    info, handle = discovery.find_device(index)
    assert quirks.kernel_group_limit(kernel, handle, info) == limit


def test_a_device_is_opened_once(device):
    assert open_device(0) is device and device.info == list_devices()[0]
