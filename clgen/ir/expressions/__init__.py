"""Typed element expressions: an operator's meaning, written once for every kernel family."""

from clgen.ir.expressions.code import Code, generate
from clgen.ir.expressions.evaluation import evaluate
from clgen.ir.expressions.nodes import (
    Expression,
    accumulated,
    apply,
    constant,
    counter,
    element,
    lookup,
    scalar,
    substitute,
    walk,
    where,
)

__all__ = [
    "Code",
    "Expression",
    "accumulated",
    "apply",
    "constant",
    "counter",
    "element",
    "evaluate",
    "generate",
    "lookup",
    "scalar",
    "substitute",
    "walk",
    "where",
]
