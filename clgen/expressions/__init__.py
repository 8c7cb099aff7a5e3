"""Typed element expressions: an operator's meaning, written once for every kernel family."""

from clgen.expressions.code import Code, generate
from clgen.expressions.evaluation import evaluate
from clgen.expressions.nodes import (
    Expression,
    accumulated,
    apply,
    constant,
    counter,
    element,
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
    "scalar",
    "substitute",
    "walk",
    "where",
]
