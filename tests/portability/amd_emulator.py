"""Runs a plan as AMD's machine code on tinygrad's emulator. TEST_TINYGRAD names a checkout of its commit a9069c17.

tinygrad's packages on PyPI leave the emulator out. It cannot see races, since waves take turns between barriers,
nor a missing wait, since every instruction ends at once. amd_corrections.py has the emulator's own faults.

The emulator lives in a process of its own: a kernel's stray address is a real one, and the checkout's package `test`
would shadow Python's. That process is kept between calls, because it compiles each kind of instruction at first sight.
"""

import atexit
import ctypes
import functools
import io
import mmap
import os
import pickle
import struct
import subprocess
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import msgpack
import numpy as np
from elftools.elf.elffile import ELFFile

from clgen.ir.plan import Constant, FaultFlag, Plan, Pointer, Scalar
from clgen.kernels.contract import Problem
from clgen.selection.trial import GUARD_BYTES, POISON, Trial
from tests.portability import amd_corrections, compilers

INSTRUCTION_SETS = {"gfx11": "rdna3", "gfx12": "rdna4", "gfx90a": "cdna", "gfx94": "cdna"}
OPTIONS = ("-mcumode",)  # or a barrier brings a cache invalidation that the emulator cannot decode
PAGE = 4096
LOCAL_BYTES = 65536
MAP_NORESERVE = 0x4000  # Linux's; Python names it only from 3.13
LOCAL_GRANULE, LOCAL_SIZE_BIT = 512, 15  # how the register COMPUTE_PGM_RSRC2 states the size of local memory


class EmulatorError(Exception):
    """The kernel was not judged: most often it has an instruction that the emulator does not know."""


def is_available() -> bool:
    return bool(os.environ.get("TEST_TINYGRAD"))


def fault_on_emulator(chip: str, problem: Problem, plan: Plan) -> str | None:
    """What `Trial.check` finds wrong with the plan when it is compiled for the chip, or None."""
    instruction_set = next((name for prefix, name in INSTRUCTION_SETS.items() if chip.startswith(prefix)), None)
    if instruction_set is None:
        raise ValueError(f"The emulator does not know the chip {chip}")
    sources = {launch.source for launch in plan.launches}
    binaries = {source: compilers.amd_code_object(chip, source.text, OPTIONS) for source in sources}
    request, worker = cloudpickle.dumps((chip, instruction_set, problem, plan, binaries)), _worker()
    try:
        worker.stdin.write(request)
        worker.stdin.flush()
        answer = pickle.load(worker.stdout)
    except EOFError:
        _worker.cache_clear()
        if worker.wait() < 0:
            return f"the emulator died of signal {-worker.returncode}, as it does when a kernel uses a stray address"
        raise EmulatorError(f"The emulator did not start; it ended with {worker.returncode}") from None
    except BaseException:  # or the next call would be given this one's answer
        _worker.cache_clear()
        worker.kill()
        raise
    if "error" in answer:
        raise EmulatorError(answer["error"])
    return answer["fault"]


@functools.cache
def _worker():
    paths = [str(Path(__file__).parents[2]), str(Path(os.environ["TEST_TINYGRAD"]).resolve())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "DEV": "CPU"}
    worker = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )
    atexit.register(worker.kill)
    return worker


def _serve():
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing printed is taken for an answer
    while sys.stdin.buffer.peek():
        request = pickle.load(sys.stdin.buffer)
        try:
            answer = {"fault": _check(*request)}
        except amd_corrections.KernelFault as fault:
            answer = {"fault": str(fault)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        pickle.dump(answer, answers)
        answers.flush()


def _check(chip, instruction_set, problem, plan, binaries):
    _emulator().chip = chip
    kernels = {source: Kernel(binary, instruction_set) for source, binary in binaries.items()}
    executable = EmulatedExecutable(plan, kernels)
    fault = Trial(HostMemory(), problem).check(executable)
    return "a kernel raised its fault flag" if executable.flag.any() else fault


def _aligned(size):
    """Zeroed bytes that begin at a page."""
    memory = np.zeros(size + PAGE, np.uint8)
    return memory[-memory.ctypes.data % PAGE :][:size]


class HostMemory:
    """As much of a device as a `Trial` uses. The emulator's addresses are the process's own."""

    def allocate(self, size):
        memory = _aligned(size)
        return SimpleNamespace(address=memory.ctypes.data, memory=memory)

    def write(self, address, array):
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def read(self, address, array):
        ctypes.memmove(array.ctypes.data, address, array.nbytes)


class EmulatedExecutable:
    def __init__(self, plan, kernels):
        self.plan, self.flag, self._kernels = plan, _aligned(4), kernels

    def __call__(self, addresses, scalars=()):
        scratch = [_aligned(size) for size in self.plan.scratch_bytes]
        for memory in scratch:
            memory.fill(POISON)
        slots = [*addresses, *(memory.ctypes.data for memory in scratch)]
        for launch in self.plan.launches:
            values = [value for argument in launch.arguments for value in self._values(argument, slots, scalars)]
            self._kernels[launch.source].run(values, launch.groups, launch.group_size)

    def _values(self, argument, slots, scalars):
        match argument:
            case Pointer(slot, itemsize):  # with an offset, so that a kernel which ignores it goes wrong
                return struct.pack("<Q", slots[slot] - GUARD_BYTES), struct.pack("<Q", GUARD_BYTES // itemsize)
            case Scalar(index, pack):
                return (pack(scalars[index]),)
            case Constant(value):
                return (value,)
            case FaultFlag():
                return struct.pack("<Q", self.flag.ctypes.data), struct.pack("<I", 1)
        raise TypeError(f"{argument} is no argument of a launch")


class Kernel:
    """Does a driver's part: loads a code object, and sets up the memory and the registers that a launch begins with."""

    def __init__(self, binary, instruction_set):
        elf, self._instruction_set = ELFFile(io.BytesIO(binary)), instruction_set
        segments = list(elf.iter_segments("PT_LOAD"))
        self._image = _aligned(max(segment["p_vaddr"] + segment["p_memsz"] for segment in segments) + PAGE)
        for segment in segments:
            self._image[segment["p_vaddr"] :][: segment["p_filesz"]] = np.frombuffer(segment.data(), np.uint8)
        note = next(note for note in elf.get_section_by_name(".note").iter_notes() if note["n_name"] == "AMDGPU")
        (self._metadata,) = msgpack.unpackb(note["n_descdata"])["amdhsa.kernels"]
        descriptor = elf.get_section_by_name(".dynsym").get_symbol_by_name(self._metadata[".symbol"])[0]["st_value"]
        fields = struct.unpack_from("<II8xq28xIH", self._image, descriptor)
        self._local_bytes, self._private_bytes, entry_offset, self._resources, self._wanted_registers = fields
        self._entry = descriptor + entry_offset

    def run(self, values, groups, group_size):
        groups, sizes = (*groups, 1, 1)[:3], (group_size, 1, 1)
        arguments, packet = self._argument_block(values, groups, sizes), _aligned(64)
        grid = (count * size for count, size in zip(groups, sizes, strict=True))
        struct.pack_into("<2xH3H2x3III", packet, 0, 3, *sizes, *grid, self._private_bytes, self._local_bytes)
        _emulator().run_asm(
            self._image.ctypes.data + self._entry,
            self._image.size - self._entry,
            *groups,
            *sizes,
            arguments.ctypes.data,
            rsrc2=self._resources | -(-self._local_bytes // LOCAL_GRANULE) << LOCAL_SIZE_BIT,
            scratch_size=self._private_bytes,
            arch=self._instruction_set,
            user_data=self._user_registers(packet.ctypes.data, arguments.ctypes.data),
        )

    def _argument_block(self, values, groups, sizes):
        hidden = {"hidden_grid_dims": 3}
        for axis, count, size in zip("xyz", groups, sizes, strict=True):
            hidden |= {f"hidden_block_count_{axis}": count, f"hidden_group_size_{axis}": size}
        slots = self._metadata[".args"]
        visible = [slot for slot in slots if not slot[".value_kind"].startswith("hidden")]
        if [slot[".size"] for slot in visible] != list(map(len, values)):
            raise ValueError(f"The launch's arguments do not fit the parameters of {self._metadata['.name']}")
        values = [
            *values,
            *(hidden.get(slot[".value_kind"], 0).to_bytes(slot[".size"], "little") for slot in slots[len(visible) :]),
        ]
        block = _aligned(self._metadata[".kernarg_segment_size"] + PAGE)  # wide scalar loads may pass the end
        for slot, value in zip(slots, values, strict=True):
            block[slot[".offset"] :][: len(value)] = np.frombuffer(value, np.uint8)
        return block

    def _user_registers(self, packet, arguments):
        offered = (  # in the order of the descriptor's bits that ask for them
            bytes(16),  # the private segment's buffer
            struct.pack("<Q", packet),
            bytes(8),  # the queue
            struct.pack("<Q", arguments),
            bytes(8),  # the dispatch's number
            bytes(8),  # flat scratch
            struct.pack("<I", self._private_bytes),
        )
        wanted = b"".join(value for bit, value in enumerate(offered) if self._wanted_registers >> bit & 1)
        return np.frombuffer(wanted, np.uint32).tolist()


@functools.cache
def _emulator():
    """The emulator loads from local memory for masked-off lanes too, so it gets room for any 32-bit address."""
    from test.mockgpu.amd import emu

    room = mmap.mmap(-1, 3 << 32, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
    plain_buffer, plain_wave, local_is_next = emu.Buffer, emu._init_wave, False

    def buffer(device, size, dtype, options=None):
        nonlocal local_is_next
        if local_is_next:
            options = emu.BufferSpec(external_ptr=ctypes.addressof(ctypes.c_char.from_buffer(room, 1 << 32)))
        local_is_next = size == 1 << 40  # a launch makes its view of all host memory, and then its local memory
        return plain_buffer(device, size, dtype, options=options)

    def begin_wave(code, first_item, *others):
        """A card leaves in registers and local memory whatever was there, where the emulator has zeros."""
        wave = plain_wave(code, first_item, *others)
        np.asarray(wave._vgpr_mv)[wave.wave_size :].view(np.uint8).fill(POISON)  # v0 has the work-item's number
        if not first_item:
            room[1 << 32 : (1 << 32) + LOCAL_BYTES] = bytes([POISON]) * LOCAL_BYTES
        return wave

    emu.Buffer, emu._init_wave = buffer, begin_wave
    amd_corrections.correct(emu)
    return emu


if __name__ == "__main__":
    _serve()
