"""The errors that clgen raises. Each holds only its message, so that it can cross between processes."""


class ClgenError(RuntimeError):
    """The base of all of clgen's errors."""


class NoDeviceError(ClgenError):
    """There is no OpenCL device, or none with the index that was asked for."""


class BuildError(ClgenError):
    """The driver's compiler refused a kernel."""


class DeviceLimitError(ClgenError):
    """A kernel or a buffer exceeds a limit of the device. The message names the limit."""


class OutOfMemoryError(ClgenError):
    """The device's memory is used up, even after emptying the cache."""


class UnsupportedError(ClgenError):
    """The request is valid, but clgen or this device cannot do it."""


class ProblemError(ClgenError, ValueError):
    """A problem or its settings are invalid."""


class ForeignAddressError(ProblemError):
    """An address lies in none of the device's buffers."""


class VerificationError(ClgenError):
    """A user's kernel disagrees with its reference, writes outside its outputs, crashes or hangs."""
