"""aten operators for the device. Every module here is imported, and what it declares is then registered with torch.

Everything below comes from `torch_bridge.dispatch`.

**Planned operators** launch kernels. The planner runs at most once for each signature (the tensors' dtypes, shapes,
strides and alignment, and the other arguments). Later calls only allocate and enqueue, on the native front in C++.

    @planned(aten.scaled_sum.default, scalars=("scale",))
    def scaled_sum(plan: Planner, x: Tensor, dim: int = -1, *, scale: Scalar = 1) -> Tensor:
        result = plan.empty(shape, x.dtype)
        plan.run(SomeProblem(operand(x), operand(result)), [x], [result], [scale])
        return result

- The parameters repeat the schema's, defaults included; only keyword-only names must match. With no overload,
  `@planned()` gives a plain cached function, for a `@composite` to call. `scaled_sum.planner(plan, ...)` adds one
  operator's steps to another's plan.
- Tensors arrive as meta tensors. Take any *view* of them (`permute`, `narrow`, `expand`, `view`, `as_strided`
  without an offset) and hand it to `plan.run`; `operand(view)` describes it to clgen. Never compute with them: use
  `plan.empty`, `empty_like`, `contiguous`, `reshape`, `cast`, `copy`, `fill` and `map`.
- When a call comes with other sizes, the planner may be traced on `SymbolicTensor`s, so that later sizes need not run
  it. Prefer `x.size(0)` to `len(x)`, and `math.prod` to `torch.Size`: those two need real integers. A planner that
  cannot be traced is still right, but runs for each new shape.
- Return tensors from `plan.empty` (or reshaped views of them), arguments, None, or tuples and lists of these.
  Whatever is not returned is a temporary.
- Numbers and 0-dim CPU tensors in the arguments named by `scalars` arrive as `Scalar`s. Only their type and class
  (see `dispatch/scalars.py`) are in the signature, so a planner may test `example_of(value)` against 0, 1 or a dtype's
  limits, and raise, but must not use its value. Any other tensor that is not on the device is refused.
- `computed(lambda a, b: a / b, first, second)` derives a scalar at each call; the native front then learns each new
  value from Python. `plan.check(function, *scalars)` calls `function` on the values, to raise or warn. It keeps every
  such call in Python, so use it only where the class does not tell.
- `plan.draw(generator)` gives the seed and the offset of one random draw, taken anew at each call. `words` names the
  arguments that bring such numbers from elsewhere: they are `Scalar`s with no class.
- `setting=function` puts the global state that the plan depends on into the signature. `native/src/signature.h` must
  read that state too.
- `before=function` first offers a call to a function of real tensors, for those that no plan can serve. It is not
  asked about a call that has a plan, so it may tell calls apart only by their signatures.
- A planned function refuses float8 tensors, unless it says `takes_float8=True`.
- Writing to an argument gets torch's overlap checks. `plan.resize(out, shape)` serves a hand-written `out=` form.
- `on_cpu(overload, *arguments)` runs the CPU's operator on one-element tensors, for its dtypes and dtype errors.

**Composite operators**, `@composite(aten.name.overload)`, are functions of real tensors, written in torch operations
and planned functions. They run in Python on both fronts, as do the derived forms below.

**out= and in-place overloads** of both kinds are derived from the functional one, unless some module declares them:
the result is checked and copied by `deliver`. `out` must have the result's dtype, or with `casts=True` any that
it can be cast to. `declare_out(overload, function)` serves an `out=` form that has no such functional one.

**Pointwise operators** are rows of the table in `pointwise/`. `listwise(function)` makes a pointwise planned function
one of lists, whose tensors share launches.
"""

import importlib
import pkgutil

from torch_bridge.dispatch import registry

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
registry.install()
