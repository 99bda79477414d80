"""The LoCoBot's measured motion and odometry errors, spread over continuous motion.

The mixtures describe whole actions. A fraction f of an action takes f of its mean and sqrt(f) of a
sample's deviation, so that the parts add up to the measured mean and covariance at any tick rate.
"""

import json
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from gmc_ros.geometry import se2

ACTIONS = ("forward", "turn_left", "turn_right")
ACTION_SIZES = np.array([0.25, np.radians(10), np.radians(10)])


class Mixture:
    def __init__(self, weights: list, means: list, covariances: list) -> None:
        self._thresholds = np.cumsum(weights)[:-1]
        self._means = np.array(means)
        self._roots = np.linalg.cholesky(covariances)
        self.mean = np.array(weights) @ self._means

    def deviation(self, rng: np.random.Generator) -> np.ndarray:
        component = np.searchsorted(self._thresholds, rng.random())
        return self._means[component] - self.mean + self._roots[component] @ rng.standard_normal(3)


@dataclass(frozen=True)
class Bias:
    """Odometry errors on top of the mixtures, to stand for other robots."""

    forward: float = 0.0  # distances read this fraction too long
    left: float = 0.0  # left turns read this fraction too large
    right: float = 0.0
    veer: float = 0.0  # radians of false left turn per metre


@dataclass(frozen=True)
class Actuation:
    """The paper's faults in how the robot truly moves, per action. Odometry sees them."""

    step_bias: float = 0.0  # metres
    turn_bias: float = 0.0  # radians, in the turn's own direction
    step_sigma: float = 0.0  # metres, forwards and sideways
    turn_sigma: float = 0.0
    drift: float = 0.0  # radians to the left with each step forward

    def twist(self, fractions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        forward, left, right = fractions
        spread = np.sqrt([abs(forward), abs(forward), left + right])
        random = rng.normal(0, spread * [self.step_sigma, self.step_sigma, self.turn_sigma])
        turning = (left - right) * self.turn_bias + forward * self.drift
        return random + np.array([forward * self.step_bias, 0, turning])


class WheelNoise:
    def __init__(
        self,
        rng: np.random.Generator,
        severity: float = 1.0,
        bias: Bias | None = None,
        actuation: Actuation | None = None,
    ) -> None:
        """`severity` is the paper's k: it scales odometry error, and a negative one reverses its sign."""
        measured = json.loads(files("sim_bridge").joinpath("locobot_noise.json").read_text())
        self._rng, self._severity, self._bias = rng, severity, bias or Bias()
        self._faults = actuation
        self._actuation = [Mixture(**measured["actuation"][action]) for action in ACTIONS]
        self._sensor = [Mixture(**measured["sensor"][action]) for action in ACTIONS]
        motions = np.array([mixture.mean for mixture in self._actuation])
        errors = np.array([mixture.mean for mixture in self._sensor])
        self._means = se2.log(np.stack([motions, motions + severity * errors], axis=1))

    def move(self, distance: float, angle: float) -> tuple[np.ndarray, np.ndarray]:
        """The true twist that a commanded motion causes, and the twist that odometry reports."""
        fractions = np.array([distance, max(angle, 0), max(-angle, 0)]) / ACTION_SIZES
        true, reported = np.einsum("a,aij->ij", fractions, self._means) + (
            self._faults.twist(fractions, self._rng) if self._faults else 0
        )
        for action in np.flatnonzero(fractions):
            share = np.sqrt(abs(fractions[action]))
            wobble = share * self._actuation[action].deviation(self._rng)
            true += wobble
            reported += wobble + share * self._severity * self._sensor[action].deviation(self._rng)
        turn_scale = self._bias.left if angle > 0 else self._bias.right
        reported += [self._bias.forward * true[0], 0, turn_scale * true[2] + self._bias.veer * true[0]]
        return true, reported
