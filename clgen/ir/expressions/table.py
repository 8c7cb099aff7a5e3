"""The table of element operators."""

from clgen.ir.expressions import arithmetic, elementary, random, special

OPERATORS = {
    operator.name: operator for module in (arithmetic, elementary, random, special) for operator in module.ROWS
}
