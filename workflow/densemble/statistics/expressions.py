"""Arithmetic and conditions that users type, evaluated without running them as code."""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

FUNCTIONS = ("abs", "sqrt", "exp", "log", "sin", "cos")
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS: dict[type, Any] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# ROOT and pandas spell the logical operators differently. Quoted text is left alone.
_SPELLINGS = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|&&?|\|\|?|~|!(?!=)""")
_WORDS = {"&": " and ", "|": " or ", "~": " not ", "!": " not "}


class ExpressionError(Exception):
    """The text is not an expression of the kind that was asked for."""


def parse(text: str) -> ast.expr:
    """A name in backticks may hold any characters."""
    names: list[str] = []

    def respelled(match: re.Match[str]) -> str:
        if match[0][0] != "`":
            return _WORDS.get(match[0][0], match[0])
        names.append(match[0][1:-1])
        return f"_quoted_{len(names) - 1}"

    try:
        tree = ast.parse(_SPELLINGS.sub(respelled, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError from None
    quoted = {f"_quoted_{index}": name for index, name in enumerate(names)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def names_in(tree: ast.expr) -> list[str]:
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]


def arithmetic(node: ast.expr, lookup: Callable[[str], Any], library: Any = np) -> Any:
    """`library` is the module whose functions suit what `lookup` returns."""
    match node:
        case ast.Constant(int() | float() as number):
            return np.float64(number)
        case ast.Name(name):
            return lookup(name)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](arithmetic(left, lookup, library), arithmetic(right, lookup, library))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](arithmetic(operand, lookup, library))
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return getattr(library, name.replace("abs", "fabs"))(arithmetic(argument, lookup, library))
    raise ExpressionError


def condition(
    node: ast.expr, numbers: Callable[[str], np.ndarray], texts: Callable[[str], np.ndarray]
) -> Any:
    """For each row, 1 if it holds, 0 if not, and ½ if a missing value (NaN) leaves that open."""
    match node:
        case ast.BoolOp(op, parts):
            join = np.minimum if isinstance(op, ast.And) else np.maximum
            return reduce(join, (condition(part, numbers, texts) for part in parts))
        case ast.UnaryOp(ast.Not(), operand):
            return 1 - condition(operand, numbers, texts)
        case ast.Name(name):
            return np.where(np.isnan(flags := numbers(name)), 0.5, flags != 0)
        case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq() as equality], [ast.Constant(str() as text)]):
            return 1.0 * _COMPARISONS[type(equality)](texts(name), text)
        case ast.Compare(first, ops, others) if all(type(op) in _COMPARISONS for op in ops):
            with np.errstate(all="ignore"):
                sides = [arithmetic(side, numbers) for side in (first, *others)]
            return reduce(
                np.minimum,
                (
                    np.where(np.isnan(left) | np.isnan(right), 0.5, _COMPARISONS[type(op)](left, right))
                    for op, left, right in zip(ops, sides, sides[1:], strict=False)
                ),
            )
    raise ExpressionError
