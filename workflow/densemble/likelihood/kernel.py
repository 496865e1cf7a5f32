"""A log density with its first and second derivatives, for many rows at once.

Everything downstream passes such rows, called terms: the value, the gradient, the Hessian's upper triangle.
"""

from functools import cache
from typing import Any

import casadi
import numpy as np

_MOST_ROWS = 4096


class Vectorised:
    """Expressions in a row and z, for any number of rows."""

    def __init__(self, row: Any, z: Any, outputs: Any) -> None:
        # What depends on z alone is worked out apart, where a scalar operation costs far less.
        outputs, symbols, shared = casadi.extract_parametric(casadi.cse(casadi.densify(outputs)), z)
        symbols, shared = (casadi.vertcat(casadi.SX(0, 1), *each) for each in (symbols, shared))
        self._function = casadi.Function("terms", [row, casadi.vertcat(z, symbols)], [outputs])
        self._shared = casadi.Function("shared", [z], [casadi.densify(casadi.vertcat(z, shared))])
        self._for_rows: dict[int, Any] = {}

    def __call__(self, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        if len(rows) > _MOST_ROWS:
            firsts = range(0, len(rows), _MOST_ROWS)
            return np.hstack([self(rows[first : first + _MOST_ROWS], z).T for first in firsts]).T
        # Each number of rows needs a function of its own, so they are padded to a power of two.
        count = max(1 << (len(rows) - 1).bit_length(), 64)
        if count not in self._for_rows:
            function = _on_columns(self._function, count)
            symbols, unknowns = casadi.MX.sym("rows", function.sparsity_in(0)), casadi.MX.sym("z", len(z))
            function = casadi.Function(
                "terms", [symbols, unknowns], [function(symbols, self._shared(unknowns))]
            )
            self._for_rows[count] = (function, *function.buffer())
        _, buffer, run = self._for_rows[count]
        columns, z = np.empty((rows.shape[1], count)), np.array(z, np.float64)
        columns[:, : len(rows)], columns[:, len(rows) :] = rows.T, rows[:1].T
        outputs = np.empty((self._function.nnz_out(0), count))
        buffer.set_arg(0, columns.data)
        buffer.set_arg(1, z.data)
        buffer.set_res(0, outputs.data)
        run()
        return outputs[:, : len(rows)].T


class Kernel(Vectorised):
    def __init__(self, z: Any, row: Any, log_density: Any) -> None:
        hessian, gradient = casadi.hessian(log_density, z)
        self.unknowns = z.numel()
        upper = [hessian[int(i), int(j)] for i, j in zip(*triangle(self.unknowns), strict=True)]
        super().__init__(row, z, casadi.vertcat(log_density, gradient, *upper))

    def exponentiated(self, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The terms of the density itself, which add in an integral; zero where it is not positive."""
        terms = self(rows, z)
        density = np.exp(terms[:, 0])
        terms[:, 0] = 1
        terms[:, 1 + self.unknowns :] += self._products(terms)
        terms *= density[:, None]
        # Close to underflow the logarithm's derivatives overflow, though the density's own vanish.
        faint = np.flatnonzero(~(density > 1e-100))
        terms[faint[~((density[faint] > 0) & np.isfinite(terms[faint]).all(axis=1))]] = 0
        return terms

    def logarithm(self, integrals: np.ndarray) -> np.ndarray:
        """The inverse of `exponentiated`."""
        terms = integrals / integrals[:, :1]
        terms[:, 0] = np.log(integrals[:, 0])
        terms[:, 1 + self.unknowns :] -= self._products(terms)
        return terms

    def _products(self, terms: np.ndarray) -> np.ndarray:
        first, second = triangle(self.unknowns)
        return (terms.T[1 + first] * terms.T[1 + second]).T


def _on_columns(function: casadi.Function, count: int) -> casadi.Function:
    """The same function of a matrix with `count` rows, each operation running down a whole column.

    That is several times faster than `map`.
    """
    rows, z = casadi.MX.sym("rows", count, function.nnz_in(0)), casadi.MX.sym("z", function.nnz_in(1))
    inputs = (casadi.horzsplit(rows), casadi.vertsplit(z))
    work: dict[int, Any] = {}
    outputs: dict[int, Any] = {}
    for index in range(function.n_instructions()):
        operation = function.instruction_id(index)
        given, result = function.instruction_input(index), function.instruction_output(index)
        if operation == casadi.OP_CALL:  # such as a user's interpolant
            return casadi.Function("terms", [rows, z], [function.map(count)(rows.T, z).T])
        if operation == casadi.OP_OUTPUT:
            value = casadi.densify(work[given[0]])
            outputs[result[1]] = casadi.repmat(value, count // value.size1(), 1)
        elif operation == casadi.OP_INPUT:
            work[result[0]] = inputs[given[0]][given[1]]
        elif operation == casadi.OP_CONST:
            work[result[0]] = casadi.MX(function.instruction_constant(index))
        else:
            apply: Any = casadi.MX.unary if len(given) == 1 else casadi.MX.binary
            work[result[0]] = apply(operation, *(work[slot] for slot in given))
    return casadi.Function("terms", [rows, z], [casadi.horzcat(*(outputs[key] for key in sorted(outputs)))])


@cache
def triangle(size: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size)
