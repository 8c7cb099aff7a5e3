"""Where tinygrad's emulator departs from AMD's manuals in code that clang emits. Runs in the emulator's process.

The emulator still does all arithmetic, and decides which lane holds which element. These only bring an instruction
the operands that its encoding names, or refuse it. They also hold a kernel to what a card demands of it.
"""

import ctypes
import functools
import re
from types import SimpleNamespace

import numpy as np

# The emulator's buffers, in the order in which it hands them to an instruction.
SCALARS, VECTORS, GLOBAL, LOCAL, SCRATCH, ACCUMULATORS = range(6)
EXECUTION_MASK, PROGRAM_COUNTER, SCRATCH_STRIDE = 126, 256, 259  # among the scalars
FIRST_VECTOR = 256  # as a source operand; below lie scalar registers and constants
# The emulator has only gfx942's numbers. gfx90a's product of bytes is half as deep, so zeros fill the other half.
GFX90A_OPCODES = {0x67: 0x61, 0x55: 0x57}
MFMA_ENCODING = 0b110100111


class KernelFault(Exception):
    """The kernel does what the manuals leave undefined."""


def correct(emu):
    """Replaces the emulator's decoder. Set `emu.chip` before a launch."""
    plain = emu._decode_at

    @functools.cache
    def decoded(code, chip, instruction_set):
        return _decode(emu, plain, code, chip, instruction_set)

    def decode_at(address, instruction_set):
        run, buffers, instruction = decoded(ctypes.string_at(address, 16), emu.chip, instruction_set)
        return (SimpleNamespace(arg=SimpleNamespace(globals=buffers)), SimpleNamespace(fxn=run)), instruction

    emu._decode_at = decode_at
    _cast_byte_vectors(emu.Device["CPU"].renderer.compiler)


def _decode(emu, plain, code, chip, instruction_set):
    word, is_cdna, is_renumbered = int.from_bytes(code, "little"), instruction_set == "cdna", False
    if chip == "gfx90a" and word >> 23 & 0x1FF == MFMA_ENCODING and (opcode := word >> 16 & 0x7F) in GFX90A_OPCODES:
        word, is_renumbered = word ^ (opcode ^ GFX90A_OPCODES[opcode]) << 16, True
    instruction = emu.decode_inst(word.to_bytes(16, "little"), instruction_set)
    kind, name = type(instruction).__name__, emu._op_name(instruction)
    step = Step(plain, instruction, word, instruction_set)
    if kind == "MUBUF":
        raise NotImplementedError(f"{instruction} spills through a buffer's descriptor, which nothing here sets up")
    if getattr(instruction, "omod", 0):
        raise NotImplementedError(f"The emulator would ignore the output modifier of {instruction}")
    if "WMMA" in name or "MFMA" in name:
        run = _matrix(step, name, is_renumbered)
    elif kind.endswith("SCRATCH"):
        run = _with_own_scratch(step)
    elif is_cdna and kind == "DS" and instruction.acc and "WRITE" in name:
        run = _store_from_accumulators(step)
    elif is_cdna and re.fullmatch(r"VOP[12C](_LIT)?", kind) and 16 in instruction.canonical_op_bits.values():
        run = _on_whole_registers(step)
    else:
        return *step.compiled(), instruction
    return run, range(6), instruction


class Step:
    """An instruction, which can be run with other operands than its own."""

    def __init__(self, decoder, instruction, word, instruction_set):
        self._decoder, self._word, self.instruction_set = decoder, word, instruction_set
        self.instruction, self.lanes = instruction, 64 if instruction_set == "cdna" else 32

    def field(self, name):
        bits = getattr(type(self.instruction), name)
        return self._word >> bits.lo & bits.mask

    def has(self, name):
        return hasattr(type(self.instruction), name)

    def compiled(self, **fields):
        """The emulator's function, and the buffers that it takes."""
        word = self._word
        for name, value in fields.items():
            word ^= (self.field(name) ^ value) << getattr(type(self.instruction), name).lo
        self._code = np.frombuffer(word.to_bytes(16, "little"), np.uint32).copy()
        (program, runtime), _ = self._decoder(self._code.ctypes.data, self.instruction_set)
        return runtime.fxn, program.arg.globals

    def on_spare_registers(self, **fields):
        """Gives those registers, and a function of a wave's buffers that runs the changed instruction on them."""
        function, wanted = self.compiled(**fields)
        spare, size = np.zeros((256, self.lanes), np.uint32), self.instruction.size()
        address, code = ctypes.c_uint64(spare.ctypes.data), self._code

        def run(buffers):
            counter = ctypes.c_uint64.from_address(buffers[SCALARS].value + 4 * PROGRAM_COUNTER)
            following, counter.value = counter.value + size, code.ctypes.data  # it reads its operands' numbers there
            function(*(address if each == VECTORS else buffers[each] for each in wanted))
            counter.value = following

        return spare, run

    def registers(self, buffers, in_accumulators=False):
        return _words(buffers[ACCUMULATORS if in_accumulators else VECTORS].value, 256, self.lanes)


@functools.lru_cache(maxsize=256)
def _words(address, *shape):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint32)), shape)


def _scalar(buffers, index):
    return _words(buffers[SCALARS].value, SCRATCH_STRIDE + 1)[index]


def _matrix(step, name, is_renumbered):
    """WMMA takes a constant, such as the 0 that sums begin with, for the vector register of that number.
    MFMA takes factors in accumulation registers for the vector registers of those numbers.
    """
    is_mfma = "MFMA" in name
    sums, factor_words = 4 if is_mfma else 8, 1 if is_renumbered and "I8" in name else 4 if "IU8" in name else 8
    factors_bank, sums_bank = (step.field("acc"), step.field("acc_cd")) if is_mfma else (0, 0)
    places = {"src0": FIRST_VECTOR, "src1": FIRST_VECTOR + 8, "src2": FIRST_VECTOR + 16, "vdst": 24}
    spare, execute = step.on_spare_registers(**places, **({"acc": 0, "acc_cd": 0} if is_mfma else {}))
    sources = [
        (0, step.field("src0"), factor_words, factors_bank & 1),
        (8, step.field("src1"), factor_words, factors_bank & 2),
        (16, step.field("src2"), sums, sums_bank),
    ]
    target, repeats_factors = step.field("vdst"), step.instruction_set == "rdna3"

    def run(*buffers):
        if not all(_scalar(buffers, EXECUTION_MASK + half) == 0xFFFFFFFF for half in range(step.lanes // 32)):
            raise KernelFault(f"some lanes are masked off in {step.instruction}")
        for place, source, count, bank in sources:
            if source < FIRST_VECTOR:
                spare[place : place + count] = _scalar(buffers, source)
            else:
                words = step.registers(buffers, bank)[source - FIRST_VECTOR :][:count]
                spare[place : place + len(words)] = words
        if repeats_factors and not np.array_equal(spare[:16, :16], spare[:16, 16:]):
            raise KernelFault(f"lanes 16-31 do not repeat the factors of lanes 0-15 in {step.instruction}")
        execute(buffers)
        step.registers(buffers, sums_bank)[target : target + sums] = spare[24 : 24 + sums]

    return run


def _with_own_scratch(step):
    """All the waves of a group share one wave's scratch memory, so each overwrites what the others have spilled."""
    function, wanted = step.compiled()

    def run(*buffers):
        own = _scratch(buffers[VECTORS].value, int(_scalar(buffers, SCRATCH_STRIDE)) * step.lanes)
        function(*(ctypes.c_uint64(own.ctypes.data) if each == SCRATCH else buffers[each] for each in wanted))

    return run


@functools.lru_cache(maxsize=256)
def _scratch(wave, size):
    return np.zeros(size, np.uint8)


def _store_from_accumulators(step):
    """A store to local memory takes data in accumulation registers for the vector registers of those numbers."""
    spare, execute = step.on_spare_registers(addr=0, data0=4, data1=8)
    address, data = step.field("addr"), {4: step.field("data0"), 8: step.field("data1")}

    def run(*buffers):
        spare[0] = step.registers(buffers)[address]
        for place, source in data.items():
            words = step.registers(buffers, in_accumulators=True)[source : source + 4]
            spare[place : place + len(words)] = words
        execute(buffers)

    return run


def _on_whole_registers(step):
    """On CDNA too, 16-bit operands in v128 and above are taken for upper halves of v0 and above, as on RDNA 3."""
    bases = {"src0": FIRST_VECTOR, "vsrc1": 0, "vdst": 0}
    numbers = {name: step.field(name) - base for name, base in bases.items() if step.has(name)}
    moved = {name: (place, number) for place, (name, number) in enumerate(numbers.items()) if number >= 0}
    spare, execute = step.on_spare_registers(**{name: bases[name] + place for name, (place, _) in moved.items()})

    def run(*buffers):
        registers = step.registers(buffers)
        for place, number in moved.values():
            spare[place] = registers[number]
        execute(buffers)
        if "vdst" in moved:
            place, number = moved["vdst"]
            registers[number] = spare[place]

    return run


def _cast_byte_vectors(compiler):
    """The C that it generates for MFMA on bytes assigns signed vectors to unsigned ones, which clang refuses."""
    plain = compiler.compile
    assignment = re.compile(r"(\*\(\((unsigned_int\d)\*\).* = )\(int\d\)")
    compiler.compile = lambda source: plain(assignment.sub(r"\1(\2)", source))
