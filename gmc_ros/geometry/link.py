"""A pose relative to another, with its uncertainty."""

from dataclasses import dataclass, field

import numpy as np

from gmc_ros.geometry import se2


def positive_part(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 0) @ vectors.T


@dataclass(frozen=True)
class Link:
    motion: np.ndarray = field(default_factory=lambda: np.zeros(3))
    covariance: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))  # in the axes of its start

    def then(self, other: "Link") -> "Link":
        motion = se2.compose(self.motion, other.motion)
        lever, turn = se2.lever_jacobian(motion - self.motion), se2.rotation_jacobian(self.motion[2])
        return Link(motion, lever @ self.covariance @ lever.T + turn @ other.covariance @ turn.T)

    def since(self, earlier: "Link") -> "Link":
        """What leads from an earlier estimate to this one, with the uncertainty that was added on the way."""
        lever, turn = (
            se2.lever_jacobian(self.motion - earlier.motion),
            se2.rotation_jacobian(earlier.motion[2]),
        )
        added = positive_part(self.covariance - lever @ earlier.covariance @ lever.T)
        return Link(se2.between(earlier.motion, self.motion), turn.T @ added @ turn)

    def reversed(self) -> "Link":
        slopes = se2.between_jacobian(self.motion, np.zeros(3))[:, :3]
        return Link(se2.inverse(self.motion), slopes @ self.covariance @ slopes.T)

    def fused(self, other: "Link") -> "Link":
        gain = self.covariance @ np.linalg.inv(self.covariance + other.covariance)
        return Link(self.motion + gain @ se2.difference(other.motion, self.motion), gain @ other.covariance)

    def surprise(self, other: "Link") -> float:
        """The squared standard deviations by which two estimates of one motion differ."""
        gap = se2.difference(other.motion, self.motion)
        return float(gap @ np.linalg.solve(self.covariance + other.covariance, gap))
