"""Makes every process that has this folder on its path, the tuner's children too, meet its GPU as an unknown one."""

from dataclasses import replace
from pathlib import Path

from clgen.config import config
from clgen.ir.device_info import DeviceInfo
from clgen.kernels.space import Settings
from clgen.selection.engine import Selection
from tuning_db import shipped_results

_MODEST, _trusted_default = DeviceInfo(), Selection._trusted_default


def _modest_default(selection: Selection, device: DeviceInfo) -> Settings:
    names = "compute_units", "max_group_size", "local_memory"
    limits = {name: min(getattr(device, name), getattr(_MODEST, name)) for name in names}
    return _trusted_default(selection, replace(device, **limits))


Selection._trusted_default = _modest_default
config.matrix_units = "mma"
shipped_results.FOLDER = Path(__file__).parent
