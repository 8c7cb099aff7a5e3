import codecs
import contextlib
import json
import math
import pickle
import random
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from clgen import kernels
from clgen.errors import ClgenError, ProblemError
from clgen.ir import dtypes
from clgen.ir.device_info import DeviceInfo
from clgen.ir.expressions import accumulated, constant, element, scalar, where
from clgen.ir.layout import Operand
from clgen.kernels.broadcast import BroadcastProblem
from clgen.kernels.gemm import GemmProblem
from clgen.tuner import codec, read_workload, workload_file
from clgen.tuner.recording import Recording
from clgen.tuner.workload_file import add_to_workload
from tests.tuner.faulty import Doubling
from tuning_db import FormatError

VERSION_1 = Path(__file__).with_name("workload_version_1.jsonl")  # never edit it: users have files like it
HEADER = '{"format": "clgen-workload", "version": 1}'
FLOAT = dtypes.float32
ADDMM = GemmProblem(
    Operand(FLOAT, (37, 44), (44, 1)),
    Operand(FLOAT, (44, 72), (1, 44)),
    Operand(FLOAT, (37, 72), (72, 1)),
    (Operand(FLOAT, (72,), (1,)),),
    scalar(0, FLOAT) * accumulated(FLOAT) + element(0, FLOAT),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jsonl"


def line_of(problem, path):
    add_to_workload(path, {problem: 3})
    return path.read_text().splitlines()[1]


@pytest.mark.parametrize("name", kernels.FAMILY_NAMES)
def test_every_family_comes_back_with_the_same_key(name, path):
    family = kernels.family(name)
    problems = [problem for dtype in family.dtypes for problem in family.examples(dtype).values()]
    calls = {problem: index + 1 for index, problem in enumerate(dict.fromkeys(problems))}
    add_to_workload(path, calls)
    assert {repr(problem): count for problem, count in read_workload(path)} == {repr(p): n for p, n in calls.items()}


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *((value, FLOAT) for value in (math.nan, -math.inf, -0.0, 0.1)),
        (2**64 - 1, dtypes.uint64),
        (-(2**63), dtypes.int64),
        (True, dtypes.bool_),
        (complex(math.inf, -0.0), dtypes.complex64),
    ],
)
def test_constants_keep_their_exact_value(value, dtype, path):
    mask = Operand.dense(dtypes.bool_, (5,))
    chosen = where(element(0, dtypes.bool_), constant(value, dtype), scalar(0, dtype)).cast(dtypes.bfloat16)
    problem = BroadcastProblem((chosen,), (mask,), (Operand.dense(dtypes.bfloat16, (5,)),))
    add_to_workload(path, {problem: 1})
    assert read_workload(path) == [(problem, 1)]


def holds(now, stored):
    """Whether every stored value has kept its meaning. Fields may have been added."""
    if isinstance(stored, dict):
        return all(holds(now[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_a_version_1_file_opens():
    workload, lines = read_workload(VERSION_1), map(json.loads, VERSION_1.read_text().splitlines()[1:])
    assert dict(workload)[ADDMM] == 7
    for (problem, calls), line in zip(workload, lines, strict=True):
        assert (problem.family, type(problem).__name__, calls) == (line["family"], line["type"], line["calls"])
        assert holds(codec.encode(problem), line["problem"])


def test_a_field_added_later_takes_its_default():
    @dataclass(frozen=True)
    class Later:
        pair: tuple[int, str]
        mode: Literal["exact", "fast"] = "exact"

    assert codec.decode(Later, {"pair": [1, "a"]}, "problem") == Later((1, "a"), "exact")
    with pytest.raises(ProblemError, match=r"problem\.mode must be one of"):
        codec.decode(Later, {"pair": [1, "a"], "mode": "other"}, "problem")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: codecs.BOM_UTF8 + text.rstrip().encode(),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
        lambda text: text.encode("utf-16"),
    ],
)
def test_how_a_file_was_saved_makes_no_difference(save, path):
    path.write_bytes(save(VERSION_1.read_text()))
    assert read_workload(path) == read_workload(VERSION_1)


def test_joined_files_add_up(path):
    path.write_text(VERSION_1.read_text() * 2)
    assert read_workload(path) == [(problem, 2 * calls) for problem, calls in read_workload(VERSION_1)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"gemm"', '"os"', "unknown kernel family 'os'"),
        ("GemmProblem", "Operand", "unknown type 'Operand'"),
        ('"calls":3', '"calls":0', "calls must be at least 1"),
        ('"calls":3', '"calls":true', "calls must be an integer"),
        (',"calls":3', "", "expected the keys"),
        ("[37,44]", "[37.0,44]", "problem.left.shape[0] must be an integer"),
        ("[37,44]", '["37); }",44]', "problem.left.shape[0] must be an integer"),
        ("[37,44]", "[37,45]", "do not multiply"),
        ('"aligned":true', '"aligned":1', "problem.left.aligned must be true or false"),
        ('"aligned"', '"fresh"', "unknown field 'fresh'"),
        ('"dtype":"float32",', "", "problem.left lacks the field 'dtype'"),
        ('"float32"', '"float8"', "unknown dtype 'float8'"),
        ('"multiply"', '"system"', "unknown element operator 'system'"),
        ('"multiply"', '"${1 + 1}"', "must be a name"),
        ('"multiply",0,1', '"multiply",0,2', "an earlier step"),
        ('"multiply",0,1', '"multiply",0,-1', "an earlier step"),
        ('"multiply",0,1', '"multiply",0', "takes 2 operands"),
        ('"scalar","float32",0', '"scalar","int32",0', "must have one dtype"),
        ('"scalar","float32",0', '"scalar","float32",99999999999', "the index in step 0"),
        ('"scalar","float32",0', '"constant","float32","1; }"', "must be a number"),
        ('"element","float32",0', '"element","float32",5', "reads element5"),
    ],
)
def test_a_bad_line_is_named(old, new, cause, path):
    line = line_of(ADDMM, path)
    assert old in line
    path.write_text(f"{HEADER}\n{line}\n\n{line.replace(old, new, 1)}\n")
    with pytest.raises(FormatError, match=f"line 4: .*{re.escape(cause)}"):
        read_workload(path)


@pytest.mark.parametrize(
    ("header", "cause"),
    [(HEADER.replace("1", "2"), "upgrade clgen"), (HEADER.replace("workload", "tuning-results"), "not a workload")],
)
def test_another_kind_of_file_is_refused_and_kept(header, cause, path):
    path.write_text(header)
    with pytest.raises(ClgenError, match=f"line 1: .*{cause}"):
        Recording(path)
    assert path.read_text() == header


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(workload_file, "MAX_BYTES", 1000)
    with pytest.raises(FormatError, match="limit of 1,000 bytes"):
        read_workload(VERSION_1)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("count", [600, pytest.param(20000, marks=pytest.mark.sweep)])
def test_a_changed_value_is_refused_by_line_or_stays_out_of_the_kernel(count, path):
    generator, lines, device = random.Random(0), VERSION_1.read_text().splitlines()[1:], DeviceInfo()
    values = [None, True, 0, 1, 2, -1, 2**31, 2**70, 1.0, "", "nan", "MARK", "MARK */ ${1}", "int64", "add", [], {}]
    accepted = 0
    for _ in range(count):
        line = json.loads(generator.choice(lines))
        holder, key = generator.choice(list(places(line)))
        if generator.random() < 0.15:
            del holder[key]
        else:
            holder[key] = generator.choice(values)
        path.write_text(f"{HEADER}\n{json.dumps(line)}\n")
        try:
            [(problem, _)] = read_workload(path)
        except FormatError as error:
            assert error.line == 2
            continue
        accepted += 1
        with contextlib.suppress(ClgenError):
            assert problem.default(device) in problem.space(device)
            assert "MARK" not in repr([one.source for one in problem.plan(problem.default(device), device).launches])
    assert 0 < accepted < count / 2


def test_damaged_bytes_give_only_format_errors(path):
    generator, clean = random.Random(0), "\n".join(VERSION_1.read_text().splitlines()[:4]).encode()
    refused = 0
    for _ in range(200):
        at = generator.randrange(len(clean))
        path.write_bytes(clean[:at] + generator.randbytes(generator.randrange(3)) + clean[at + 1 :])
        try:
            assert len(read_workload(path)) == 3
        except FormatError:
            refused += 1
    assert refused > 150


def test_writers_add_up_and_only_a_count_changes(path):
    path.write_bytes(VERSION_1.read_bytes())
    add_to_workload(path, {})
    before = path.read_text()
    writers = [threading.Thread(target=add_to_workload, args=(path, {ADDMM: 1000})) for _ in range(6)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert path.read_text() == before.replace('"calls":7}', '"calls":6007}')


def test_calls_survive_a_spoilt_file_and_a_problem_of_no_family(path, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    recording = Recording(path)
    recording.calls.update({ADDMM: 2, Doubling(("good",)): 1})
    path.write_text("notes")
    with pytest.warns(RuntimeWarning) as caught:
        recording.close()
    left_out, moved = (str(warning.message) for warning in caught)
    assert "Doubling" in left_out
    assert read_workload(moved.rpartition("are in ")[2]) == [(ADDMM, 2)]
    assert path.read_text() == "notes"


@pytest.mark.parametrize("depth", [codec.MAX_DEPTH, 4000])
def test_a_deep_expression_reaches_a_child_or_is_refused_by_its_limit(depth, path):
    chain = x = element(0, FLOAT)
    for _ in range(depth - 1):
        chain = chain + x
    problem = BroadcastProblem((chain,), (Operand.dense(FLOAT, (8,)),), (Operand.dense(FLOAT, (8,)),))
    add_to_workload(path, {problem: 1})
    if depth > codec.MAX_DEPTH:
        with pytest.raises(FormatError, match=r"line 2: .*more than 1,024 operators deep"):
            read_workload(path)
    else:
        assert pickle.loads(pickle.dumps(read_workload(path))) == [(problem, 1)]


def test_calls_are_saved_as_they_come_and_counted_once(path, monkeypatch):
    monkeypatch.setattr("clgen.tuner.recording.SAVING_SECONDS", 0.01)
    recording = Recording(path)
    recording.calls[ADDMM] += 2
    while not read_workload(path):
        time.sleep(0.01)
    recording.calls[ADDMM] += 3
    recording.close()
    assert read_workload(path) == [(ADDMM, 5)]
