"""What a kernel family may know about a device: names and limits, as plain values."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class DeviceInfo:
    """One row of `clgen devices`. The defaults describe a modest GPU, for rendering without a device."""

    index: int = 0
    name: str = "generic"
    type: str = "gpu"  # "gpu", "cpu" or "accelerator"
    vendor: str = ""  # "nvidia", "amd", "intel", "arm", "qualcomm", "apple", or the driver's own text
    platform: str = ""
    driver: str = ""
    architecture: str = ""  # devices that share one run well on the same settings; "" when unknown
    compute_units: int = 16  # each holds whole work-groups: NVIDIA's multiprocessors, Intel's Xe-cores
    max_group_size: int = 256  # along the first axis, which is the only one that groups extend in
    local_memory: int = 32768
    global_memory: int = 2**32
    max_buffer: int = 2**30
    float_vector_width: int = 1
    has_float64: bool = True
    parameter_bytes: int = 1024  # the most that a kernel's parameters may take
    pins_group_size: bool = True  # whether kernels should carry reqd_work_group_size
    matrix_unit: str = ""  # its key in `kernels.matrix_units.UNITS`, if the device has one that is to be used
    splits_float32: bool = True  # whether float32 products may run on them, at float32's precision
    cuts_long_loops: bool = False  # whether a work-item's loops end, silently, after a number of iterations
    has_watchdog: bool = False  # whether the system resets it when one submission runs for long
    shares_memory: bool = False  # with the host
    sub_groups: str = ""  # the vendor whose shuffles it has, if they are to be used
    gathers_vectors: bool = False  # whether a kernel's own vectors are slower than single elements

    def portable(self) -> "DeviceInfo":
        """Without what needs a vendor's instructions."""
        return replace(self, matrix_unit="", sub_groups="")

    @property
    def favours_serial_work(self) -> bool:
        """Whether a few work-items with long loops beat many that cooperate."""
        return self.is_cpu and not self.cuts_long_loops

    @property
    def is_cpu(self) -> bool:
        return self.type == "cpu"
