"""The errors for memory that cannot be had.

Any allocation can fail, a kernel's scratch included. So a framework does not translate these errors call by call: it
replaces the two classes with subclasses that are also its own error.
"""

from clgen.errors import DeviceLimitError, OutOfMemoryError

out_of_memory: type[OutOfMemoryError] = OutOfMemoryError
buffer_too_large: type[DeviceLimitError] = DeviceLimitError
