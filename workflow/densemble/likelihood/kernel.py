"""A log density with its first and second derivatives, for many rows at once.

Everything downstream passes such rows, called terms: the value, the gradient, the Hessian's upper triangle.
"""

from functools import cache
from typing import Any

import casadi
import numpy as np


class Kernel:
    def __init__(self, z: Any, row: Any, log_density: Any) -> None:
        hessian, gradient = casadi.hessian(log_density, z)
        self.unknowns = z.numel()
        upper = [hessian[int(i), int(j)] for i, j in zip(*triangle(self.unknowns), strict=True)]
        terms = casadi.densify(casadi.vertcat(log_density, gradient, *upper))
        self._function = casadi.Function("terms", [row, z], [terms], {"cse": True})
        self._mapped: dict[int, Any] = {}

    def __call__(self, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        rows, count = np.ascontiguousarray(rows, np.float64), len(rows)
        if count not in self._mapped:
            mapped = self._function.map("rows", "serial", count, [1], [])
            self._mapped[count] = (mapped, *mapped.buffer())
        _, buffer, run = self._mapped[count]
        z, terms = np.array(z, np.float64), np.empty((count, self._function.nnz_out(0)))
        buffer.set_arg(0, memoryview(rows))
        buffer.set_arg(1, memoryview(z))
        buffer.set_res(0, memoryview(terms))
        run()
        return terms

    def exponentiated(self, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The terms of the density itself, which add in an integral; zero where it is not positive."""
        terms = self(rows, z)
        density = np.exp(terms[:, :1])
        terms[:, 0] = 1
        terms[:, 1 + self.unknowns :] += self._products(terms)
        return np.where(density > 0, terms * density, 0)

    def logarithm(self, integrals: np.ndarray) -> np.ndarray:
        """The inverse of `exponentiated`."""
        terms = integrals / integrals[:, :1]
        terms[:, 0] = np.log(integrals[:, 0])
        terms[:, 1 + self.unknowns :] -= self._products(terms)
        return terms

    def _products(self, terms: np.ndarray) -> np.ndarray:
        first, second = triangle(self.unknowns)
        return terms[:, 1 + first] * terms[:, 1 + second]


@cache
def triangle(size: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size)
