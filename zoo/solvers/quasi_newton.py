"""L-BFGS (Liu and Nocedal, 1989) and, given an L1 penalty, OWL-QN (Andrew and Gao, 2007)."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

Evaluate = Callable[[np.ndarray], tuple[float, np.ndarray]]  # Weights -> loss, gradient.
_SUFFICIENT_DECREASE = 1e-4
_SMALLEST_STEP = 1e-6
_NO_LOSS = 1e-9
_WINDOW = 10  # Steps over which progress is measured.


class Penalty(NamedTuple):
    l1: float
    l2: float
    exempt: np.ndarray  # The indices of the weights that have none.


class _Point(NamedTuple):
    weights: np.ndarray
    objective: float
    gradient: np.ndarray  # Of the smooth part: all but L1.


class _Pair(NamedTuple):
    step: np.ndarray
    change: np.ndarray  # Of the gradient.
    product: float


class QuasiNewton:
    """Minimises loss + l1 |w| + l2 |w|² / 2, one evaluation at a time.

    `curvature` estimates the Hessian's diagonal. With it, an id of a million samples and an id of
    two converge at the same pace.
    """

    def __init__(
        self,
        evaluate: Evaluate,
        start: np.ndarray,
        curvature: np.ndarray,
        penalty: Penalty,
        history: int,
        first_length: float = 1.0,
    ) -> None:
        self._evaluate, self._penalty = evaluate, penalty
        self._scale = 1 / (np.maximum(curvature, 1e-12) + np.float32(penalty.l2))
        self._pairs: deque[_Pair] = deque(maxlen=history)
        self._objectives: deque[float] = deque(maxlen=_WINDOW + 1)
        self._length = self._first_length = first_length
        self._direction: np.ndarray | None = None
        self._move_to(self._at(start))

    @property
    def weights(self) -> np.ndarray:
        return self._point.weights

    @property
    def objective(self) -> float:
        return self._point.objective

    def has_converged(self, tolerance: float) -> bool:
        """Whether the objective's fall a step is that share of it or less, or can fall no more."""
        if self._length < _SMALLEST_STEP * self._first_length or not self._slope.any():
            return True
        if self.objective < _NO_LOSS:  # Without a penalty, separable data has no optimum.
            return True
        fall = (self._objectives[0] - self.objective) / _WINDOW
        return len(self._objectives) > _WINDOW and fall <= tolerance * self.objective

    def advance(self) -> None:
        """Tries one step. If that does not pay, the weights stay, and the next try is shorter."""
        if self._direction is None:
            self._direction = self._find_direction()
        old = self._point
        weights = old.weights + np.float32(self._length) * self._direction
        if self._penalty.l1:  # A weight stops at 0 rather than cross it.
            stays = weights * old.weights >= 0
            stays[self._penalty.exempt] = True
            weights *= stays
        new, step = self._at(weights), weights - old.weights
        promised, gained = -_dot(self._slope, step), old.objective - new.objective
        if not gained > _SUFFICIENT_DECREASE * max(promised, 0):
            best = promised / (2 * (promised - gained)) if promised > max(gained, 0) else 0
            self._length *= float(np.clip(best, 0.1, 0.5))  # The minimum of a parabola.
            if self._length < 1e-3 and self._pairs:  # The history misleads.
                self._pairs.clear()
                self._length, self._direction = self._first_length, None
            return
        change = new.gradient - old.gradient
        if self._penalty.l1:  # Only the curvature among the weights that move is of use.
            change *= step != 0
        if (product := _dot(step, change)) > 0:
            self._pairs.append(_Pair(step, change, product))
        self._length = 1.0
        self._move_to(new)

    def state(self) -> dict[str, np.ndarray]:
        """What it takes, beside the weights, to go on exactly."""
        state = {"length": np.array(self._length), "objectives": np.array(self._objectives)}
        for number, pair in enumerate(self._pairs):
            state |= {f"step_{number}": pair.step, f"change_{number}": pair.change}
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._length = float(state["length"])
        self._objectives = deque(state["objectives"].tolist(), _WINDOW + 1)
        for number in range(sum(name.startswith("step_") for name in state)):
            step, change = state[f"step_{number}"], state[f"change_{number}"]
            self._pairs.append(_Pair(step, change, _dot(step, change)))

    def _at(self, weights: np.ndarray) -> _Point:
        l1, l2, exempt = self._penalty
        objective, gradient = self._evaluate(weights)
        penalised = weights.copy() if len(exempt) else weights
        penalised[exempt] = 0
        if l1:
            objective += l1 * np.abs(penalised).sum(dtype=np.float64)
        if l2:
            objective += l2 / 2 * np.square(penalised).sum(dtype=np.float64)
            gradient = gradient + np.float32(l2) * penalised
        return _Point(weights, float(objective), gradient)

    def _move_to(self, point: _Point) -> None:
        self._point, self._slope = point, point.gradient
        self._direction = None
        self._objectives.append(point.objective)
        if l1 := np.float32(self._penalty.l1):  # At 0, L1 takes up as much gradient as it can.
            absorbed = np.clip(point.gradient, -l1, l1) * (point.weights == 0)
            self._slope = point.gradient + l1 * np.sign(point.weights) - absorbed
            self._slope[self._penalty.exempt] = point.gradient[self._penalty.exempt]

    def _find_direction(self) -> np.ndarray:
        """The two-loop recursion: minus the slope, times an estimate of the inverse Hessian."""
        direction, shares = -self._slope, []
        for pair in reversed(self._pairs):
            shares.append(_dot(pair.step, direction) / pair.product)
            direction -= np.float32(shares[-1]) * pair.change
        direction *= self._scale
        if self._pairs:
            last = self._pairs[-1]
            stiffness = _dot(last.change * self._scale, last.change)
            direction *= np.float32(last.product / stiffness if stiffness else 1)
        for pair, share in zip(self._pairs, reversed(shares), strict=True):
            direction += np.float32(share - _dot(pair.change, direction) / pair.product) * pair.step
        if self._penalty.l1:  # A weight may leave 0 only downhill.
            direction *= (self.weights != 0) | (direction * self._slope < 0)
        return direction


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.einsum("i,i", one, other))
