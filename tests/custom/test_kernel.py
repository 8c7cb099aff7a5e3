import os
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
import torch

import clgen
import torch_bridge  # noqa: F401
from tuning_db import Database

ROOT = Path(__file__).parents[2]
DOUBLE = "if (get_global_id(0) < n) y[get_global_id(0)] = 2 * x[get_global_id(0)];"
X = np.arange(256, dtype=np.float32)

SCRIPT = """
import sys, numpy as np, clgen

double = clgen.Kernel(
    "double_it(float x[n]) -> float y[n]",
    '''
    const index_t at = get_global_id(0);
    if (at >= ${"n / 32 * 32" if mode == "edge" else "n"}) return;
    volatile float value = x[at];
    for (int turn = 0; turn < ${3000 if mode == "slow" else 0}; turn++) value = value;
    y[at] = 2 * value;
    ''',
    space={"group_size": [32], "mode": ["slow", "edge", "fast", "barred"]},
    constraints=lambda mode: mode != "barred",
    global_size=lambda n: n,
    reference=lambda x: twice(x),
    budget=120,
)

def twice(x):
    return np.add(x, x)

if sys.argv[1] == "again":
    sys.modules["clgen.tuner"] = sys.modules["clgen.tuner.runner"] = None
from clgen.runtime import open_device
x = np.arange(int(sys.argv[2]), dtype=np.float32)
with open_device(0).trace() as launches:
    assert (double(x) == 2 * x).all()
assert "torch" not in sys.modules
print(launches[-1].label)
"""


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(clgen.config, "database_path", tmp_path / "tuning.db")
    with Database(clgen.config.database_path) as opened:
        yield opened


def doubling(template=DOUBLE, signature="twice(float x[n]) -> float y[n]", **options):
    return clgen.Kernel(signature, template, **{"reference": lambda x: 2 * x, "budget": 0, **options})


@pytest.fixture(scope="module")
def affine():
    return clgen.Kernel(
        "affine(T x[*rows, columns], T bias[columns], float scale) -> T y[*rows, columns], int row[*rows]",
        """
        <%def name="functions()">T scaled(T value, float scale) { return value * scale; }</%def>
        const index_t column = get_global_id(0), at = get_global_id(1) * columns + column;
        if (column < columns) store(y, at, scaled(load(x, at), scale) + load(bias, column));
        if (column == 0) row[get_global_id(1)] = get_global_id(1);
        """,
        global_size=lambda rows, columns: (max(columns, 1), rows),
        reference=lambda x, bias, scale: (x * scale + bias, np.arange(len(x))),
        budget=0,
    )


def python(*arguments):
    environment = {**os.environ, **clgen.config.environment(), "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_script_tunes_once_and_later_runs_take_the_winner(tmp_path, database):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    assert "[exact: group_size=32 mode=fast]" in python(script, "first", 4096)
    script.write_text("\n\n" + SCRIPT)
    assert "[nearest: group_size=32 mode=fast]" in python(script, "again", 1001)
    (winner,) = database.winners()
    tried = {each.settings["mode"] for each in database.measurements(winner.device, winner.problem)}
    assert tried == {"slow", "edge", "fast"}


def test_numpy_arrays_of_any_layout(affine):
    whole, bias = np.arange(60, dtype=np.float32).reshape(3, 4, 5), np.float32([1, 2, 3, 4, 5])
    for x in (whole, whole[::-1, ::2], whole[0, 0], whole.astype(">f4"), whole[:0]):
        y, row = affine(x, scale=np.float32(2), bias=bias)
        np.testing.assert_array_equal(y, (2 * x + bias).astype(np.float32), strict=True)
        np.testing.assert_array_equal(row, np.arange(x.size // 5, dtype=np.int32).reshape(x.shape[:-1]), strict=True)


def test_16_bit_floats(affine):
    x = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16)
    y, _ = affine(x, x[1], 0.5)
    assert y.dtype == x.dtype and y.tolist() == [[3, 4.5, 6], [4.5, 6, 7.5]]


def test_pyopencl_arrays_stay_in_their_own_context(affine, device):
    contexts = [cl.Context([device.handle]) for _ in range(2)]  # Intel's queues do not keep theirs alive
    queue, other = map(cl.CommandQueue, contexts)
    x = cl.array.to_device(queue, X)
    for start in (0, 1, 4):
        y, _ = affine(x[start : start + 100], x[:100], 3)
        assert y.queue == queue
        np.testing.assert_array_equal(y.get(), 3 * X[start : start + 100] + X[:100])
    with pytest.raises(clgen.ProblemError, match="x must be C-contiguous"):
        affine(x[::2], x[:128], 3)
    with pytest.raises(clgen.ProblemError, match="share a context"):
        affine(x, cl.array.to_device(other, X), 3)


def test_tensors_and_custom_operator(affine):
    x, bias = torch.arange(12.0).reshape(3, 4), torch.arange(4.0)
    on_device = x.to("ocl")
    y, row = affine(on_device.T, bias.to("ocl")[1:], 2)
    assert y.device.type == "ocl" and torch.equal(y.cpu(), 2 * x.T + bias[1:]) and row.tolist() == [0, 1, 2, 3]
    with pytest.raises(clgen.ProblemError, match="x is on cpu"):
        affine(x, bias, 2)
    with pytest.raises(clgen.ProblemError, match="x requires a gradient"):
        affine(on_device.requires_grad_(), bias.to("ocl"), 2)

    operator = torch.ocl.custom_op("clgen_tests::affine", affine)
    operator.register_autograd(lambda context, gradient, _: (gradient, None, None))
    y, _ = torch.ops.clgen_tests.affine(on_device, bias.to("ocl"), 1)
    y.backward(y.detach())
    assert torch.equal(on_device.grad.cpu(), x + bias)
    y, row = operator(torch.empty(2, 3, 4, device="meta"), bias.to("meta"), 1)
    assert (y.shape, row.shape, row.dtype) == ((2, 3, 4), (2, 3), torch.int32)


@pytest.mark.sweep
def test_custom_operator_compiles_with_dynamic_shapes(affine):
    operator = torch.ocl.custom_op("clgen_tests::compiled_affine", affine)
    compiled = torch.compile(lambda x, b: operator(x, b, 2.0)[0], backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in ((3, 4), (5, 7)):
        x, bias = torch.ones(shape).to("ocl"), torch.ones(shape[1]).to("ocl")
        assert torch.equal(compiled(x, bias).cpu(), torch.full(shape, 3.0))
    torch.library.opcheck(operator, (x, bias, 2.0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, X.astype(np.float64), 1), "bias must be float32, as x is, not float64"),
        ((X, X[:5], 1), r"\(5,\) does not fit `T bias\[columns\]`: columns is 256 in x"),
        ((X, X[None], 1), "number of dimensions"),
        (([1.0], X, 1), "x must be a numpy array, a pyopencl array or an ocl tensor, not a list"),
        ((X, torch.ones(256), 1), "bias must be a numpy array, like the others, not a tensor"),
        ((X.astype(object), X, 1), "x has an unknown dtype 'object'"),
        ((np.ma.array(X), X, 1), "masked"),
        ((X, X, "2"), "scale must be a real number"),
    ],
)
def test_bad_arguments(affine, arguments, message):
    with pytest.raises(clgen.ProblemError, match=message):
        affine(*arguments)


def test_integer_scalars_must_fit():
    kernel = doubling(signature="twice(float x[n], uchar k) -> float y[n]", reference=lambda x, k: x)
    for value, message in ((1.5, "must be an integer"), (256, "does not fit in uint8")):
        with pytest.raises(clgen.ProblemError, match=message):
            kernel(X, value)
    with pytest.raises(TypeError, match="missing a required argument: 'k'"):
        kernel(X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"signature": "float x[n]"}, clgen.ProblemError, "looks like"),
        ({"signature": "f(float *x) -> float y[n]"}, clgen.ProblemError, "Cannot read"),
        ({"signature": "f(flaot x[n]) -> float y[n]"}, clgen.ProblemError, "unknown type"),
        ({"signature": "f(float x[n]) -> float y[m]"}, clgen.ProblemError, "the inputs' sizes"),
        ({"signature": "f(float x[n]) -> float y[exit(1)]"}, clgen.ProblemError, "whole numbers"),
        ({"signature": "f(float x[n]) -> float x[n]"}, clgen.ProblemError, "two things"),
        ({"signature": "f(float x[n]) -> float y[n - 300]"}, clgen.ProblemError, "n - 300 is -44"),
        ({"template": "__kernel void f() {}"}, clgen.BuildError, "only the kernel's body"),
        ({"template": "% if True:\n"}, clgen.BuildError, "not valid Mako"),
        ({"template": "${n}"}, clgen.BuildError, "n is a C variable"),
        ({"template": "${unroll}"}, clgen.BuildError, "'unroll' is not defined; it can use group_size"),
        ({"template": "\n${1 // 0}"}, clgen.BuildError, r"ZeroDivisionError.*line 2"),
        ({"template": "y[0] = nonsense;"}, clgen.BuildError, r"> +\d+ \| +y\[0\] = nonsense"),
        ({"template": "kernel.mako"}, clgen.ProblemError, "pathlib.Path"),
        ({"template": Path("absent.mako")}, clgen.ProblemError, "cannot be read"),
        ({"space": {"unroll": 4}}, clgen.ProblemError, "list of values"),
        ({"space": {"unroll": [0.5]}}, clgen.ProblemError, "must be an integer"),
        ({"space": {"group_size": [0]}}, clgen.ProblemError, "above zero"),
        ({"constraints": lambda unroll: True}, clgen.ProblemError, "asks for unroll, but can only have n, group_size"),
        ({"constraints": lambda n: n < 9}, clgen.ProblemError, "no settings meet"),
        ({"global_size": lambda: None}, clgen.ProblemError, "counts of work-items"),
        ({"reference": lambda: 1}, clgen.ProblemError, "must be a function of x"),
        ({"reference": lambda x: None}, clgen.ProblemError, "array of numbers, not None"),
        ({"reference": lambda x: x.sum()}, clgen.ProblemError, r"has the shape \(\)"),
        ({"reference": lambda x: (x, x)}, clgen.ProblemError, "gave 2 values"),
        ({"reference": lambda x: x * 1j}, clgen.ProblemError, "is complex128"),
        ({"reference": lambda x: x.nothing}, clgen.ProblemError, "reference raised AttributeError"),
        ({"reference": lambda x, lock=threading.Lock(): x}, clgen.ProblemError, "cannot be sent"),  # noqa: B008
        ({"device": 99}, clgen.NoDeviceError, "no OpenCL device 99"),
        ({"reference": lambda x: 3 * x}, clgen.VerificationError, "output y is wrong"),
        ({"template": DOUBLE.replace("< n", "<= n")}, clgen.VerificationError, "n=37 .*outside output y"),
    ],
)
def test_mistakes_are_named_and_nothing_is_stored(options, error, message, database):
    with pytest.raises(error, match=message):
        doubling(**options)(X)
    assert database.devices() == []


@pytest.mark.sweep
def test_a_crash_leaves_the_caller_alive():
    with pytest.raises(clgen.VerificationError, match="failed its check"):
        doubling("*(__global volatile float *)(size_t)(n / 2048) = 1;")(X)


@pytest.mark.sweep
def test_a_tiny_first_call_does_not_hide_a_fault():
    with pytest.raises(clgen.VerificationError, match="n=1031"):
        doubling(DOUBLE.replace("global", "local"))(X[:4])


def test_explicit_tuning_with_samples():
    take = clgen.Kernel(
        "take(float x[m], int places[n]) -> float y[n]",
        "if (get_global_id(0) < n) y[get_global_id(0)] = x[places[get_global_id(0)]];",
        space={"group_size": [32]},
        samples={"places": lambda generator, m, n: generator.integers(0, m, n)},
        reference=np.take,
    )
    found = take.tune(X, np.int32([5, 255]), budget=120)
    assert found.settings == {"group_size": 32} and found.best_us > 0 and found.failures == {}
    assert take(X, np.int32([5, 255])).tolist() == [5, 255]


def test_a_damaged_database_only_costs_the_tuning(database):
    database.path.write_text("this is not a database")
    with pytest.warns(Warning) as caught:
        np.testing.assert_array_equal(doubling(budget=5)(X), 2 * X)
    assert any("twice runs untuned" in str(each.message) for each in caught)


def test_every_edit_changes_the_key_but_line_ends_do_not(tmp_path):
    def key(**options):
        return doubling(**options)._definition.hash

    def scaling(factor):
        return lambda x: factor * x

    edits = [{}, {"template": DOUBLE + " "}, {"reference": lambda x: 3 * x}, {"global_size": lambda n: n}]
    edits += [{"reference": scaling(2)}, {"reference": scaling(3)}, {"tolerance": 0.1}]
    assert len({key(**edit) for edit in edits}) == len(edits)
    (tmp_path / "saved.mako").write_bytes(f"\ufeff{DOUBLE}\r\n".encode())
    assert key(template=tmp_path / "saved.mako") == key(template=DOUBLE + "\n")


def test_public_names_exist_and_importing_is_light():
    assert all(hasattr(clgen, name) for name in clgen.__all__) and not hasattr(clgen, "Kernal")
    assert clgen.list_devices()[0].index == 0
    assert (
        python("-c", "import sys, clgen; print({'numpy', 'pyopencl', 'mako', 'torch'} & {*sys.modules})") == "set()\n"
    )


@pytest.mark.sweep
def test_example():
    assert python(ROOT / "examples" / "custom_kernel.py").count("[2.") == 2
