"""Known chips, for which source can be rendered without the card. Each stands for a typical one with that chip."""

from dataclasses import replace

from clgen.ir.device_info import DeviceInfo

_CARD = DeviceInfo(max_group_size=1024, local_memory=65536, global_memory=2**33, max_buffer=2**31)


def nvidia_unit(capability: int) -> str:
    """Only the chips for data centres multiply tf32 faster than float32."""
    if capability < 80:
        return "mma_turing" if capability >= 75 else ""
    return "hopper" if capability == 90 else "mma" if capability in (80, 100, 103) else "mma_geforce"


def amd_unit(chip: str) -> str:
    prefixes = {
        "wmma_gfx11": ("gfx11",),
        "wmma_gfx12": ("gfx120",),
        "mfma": ("gfx90a", "gfx942"),
        "packed_dots": ("gfx906", "gfx103"),
    }
    return next((unit for unit, names in prefixes.items() if chip.startswith(names)), "")


def _nvidia(capability: int, compute_units: int) -> DeviceInfo:
    name, unit = f"sm_{capability}", nvidia_unit(capability)
    card = replace(_CARD, name=name, vendor="nvidia", architecture=f"nvidia-{name}", local_memory=49152)
    return replace(card, parameter_bytes=4096, compute_units=compute_units, matrix_unit=unit, sub_groups=card.vendor)


def _amd(chip: str, compute_units: int) -> DeviceInfo:
    card = replace(_CARD, name=chip, vendor="amd", architecture=f"amd-{chip}", max_group_size=256)
    return replace(card, compute_units=compute_units, matrix_unit=amd_unit(chip), sub_groups=card.vendor)


def _intel(chip: str, architecture: str, compute_units: int, unit: str) -> DeviceInfo:
    card = replace(_CARD, name=chip, vendor="intel", architecture=f"intel-{architecture}", parameter_bytes=2048)
    card = replace(card, has_float64=architecture not in ("xe-lp", "xe-hpg"))
    return replace(card, compute_units=compute_units, matrix_unit=unit, sub_groups=card.vendor)


_CARDS = (
    *map(_nvidia, (75, 80, 86, 89, 90, 100, 120), (40, 108, 28, 24, 132, 148, 30)),
    *map(_amd, ("gfx900", "gfx906", "gfx90a", "gfx942"), (56, 60, 104, 304)),
    *map(_amd, ("gfx1030", "gfx1100", "gfx1151", "gfx1201"), (36, 48, 20, 32)),
    _intel("tgllp", "xe-lp", 6, ""),
    _intel("acm-g10", "xe-hpg", 32, "dpas8"),
    _intel("bmg-g21", "xe2", 20, "dpas16"),
    _intel("pvc", "xe-hpc", 56, "dpas16"),
)
TARGETS = {card.name: card for card in _CARDS}
