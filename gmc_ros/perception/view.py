from dataclasses import dataclass, replace

import numpy as np

from gmc_ros.geometry import se2


@dataclass(frozen=True)
class LocalView:
    """What any sensor saw, in the robot's frame: a fan of rays, in order, over free floor."""

    origin: np.ndarray  # (2,) the sensor
    near: np.ndarray  # (n, 2) where each ray first sees free floor
    far: np.ndarray  # (n, 2) where that ends; equal to `near` if the ray saw nothing
    hit: np.ndarray  # (n,) whether an obstacle begins at `far`
    sigma: np.ndarray  # (n,) standard deviation of `far` along the ray
    blind_radius: float = 0.0  # the sensor cannot see the floor nearer to the robot than this
    # Neighbouring rays share their errors, so two views agreeing counts as this many independent points.
    independent_rays: float = 4.0

    @property
    def sees_floor(self) -> np.ndarray:
        return np.any(self.far != self.near, axis=1)

    def turned(self, yaw: float) -> "LocalView":
        """As seen by a sensor that looks further left."""
        if not yaw:
            return self
        near, far = self.origin + se2.rotate(np.array(yaw), np.array([self.near, self.far]) - self.origin)
        return replace(self, near=near, far=far)
