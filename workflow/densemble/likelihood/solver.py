"""Ipopt through CasADi: build a problem once, then solve it for many data sets."""

import threading
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np

from densemble.errors import DensembleError

_OPTIONS: dict[str, Any] = {
    "print_time": False,
    "show_eval_warnings": False,
    "calc_lam_p": False,
    "no_nlp_grad": True,
    "error_on_fail": False,
    "ipopt.print_level": 0,
    "ipopt.sb": "yes",
    "ipopt.option_file_name": "",
    "ipopt.tol": 1e-10,
    "ipopt.acceptable_tol": 1e-8,
    "ipopt.acceptable_iter": 3,
    "ipopt.max_iter": 200,
    "ipopt.bound_relax_factor": 0.0,
    "ipopt.nlp_scaling_method": "none",
    # A handful of unknowns needs neither refinement of each step nor a search for a sparse ordering.
    "ipopt.fast_step_computation": "yes",
    "ipopt.mumps_permuting_scaling": 0,
    "ipopt.mumps_scaling": 0,
    "ipopt.mumps_pivot_order": 0,
    "ipopt.mumps_mem_percent": 100,
}
# Ipopt's usual barrier outweighs a peak that holds a thousandth of the rows, and drives it from its start.
_GENTLE = {"ipopt.mu_init": 1e-6, "ipopt.bound_push": 1e-4, "ipopt.bound_frac": 1e-4}


class ConvergenceError(DensembleError):
    """The optimiser stopped anywhere but at an optimum."""


@dataclass(frozen=True)
class Solution:
    x: np.ndarray
    objective: float


class Solver:
    """Minimises `objective` over the symbols `x`, given values for `data`, with `constraints` ≥ 0.

    The first `equalities` constraints are = 0. The tolerances are absolute, so scale the objective and the
    unknowns to about 1. Threads take turns. A `gentle` solver stays closer to its start.
    """

    def __init__(
        self,
        x: Any,
        data: Any,
        objective: Any,
        constraints: Any = None,
        equalities: int = 0,
        gentle: bool = False,
    ) -> None:
        problem = {"x": x, "p": casadi.vec(data), "f": objective}
        if constraints is not None:
            problem["g"] = constraints
        self._ipopt = casadi.nlpsol("fit", "ipopt", problem, _OPTIONS | (_GENTLE if gentle else {}))
        self._turn = threading.Lock()
        # CasADi's ordinary call copies arrays number by number, which costs more than the fit.
        self._buffer: Any
        self._buffer, self._run = self._ipopt.buffer()
        self._inputs = {name: np.zeros(self._ipopt.nnz_in(name)) for name in self._ipopt.name_in()}
        self._outputs = {name: np.zeros(self._ipopt.nnz_out(name)) for name in ("x", "f")}
        self._inputs["ubg"][equalities:] = np.inf
        for name, values in self._inputs.items():
            self._buffer.set_arg(self._ipopt.index_in(name), values.data)
        for name, values in self._outputs.items():
            self._buffer.set_res(self._ipopt.index_out(name), values.data)

    def solve(
        self, start: np.ndarray, data: np.ndarray, lower: Any = -np.inf, upper: Any = np.inf
    ) -> Solution:
        """Each row of `data` fills one column of the data symbols. Raises ConvergenceError."""
        with self._turn:
            for name, values in {"x0": start, "p": np.ravel(data), "lbx": lower, "ubx": upper}.items():
                self._inputs[name][:] = values
            self._run()
            statistics = self._buffer.stats()
            if not statistics["success"]:
                raise ConvergenceError(f"the fit did not converge (Ipopt: {statistics['return_status']})")
            return Solution(self._outputs["x"].copy(), float(self._outputs["f"][0]))
