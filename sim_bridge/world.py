"""What every simulator back end provides. Poses are planar, in a z-up world with its floor at z = 0."""

from typing import Protocol

import numpy as np

from gmc_ros.geometry.camera import Camera

ROBOT_RADIUS = 0.18
ROBOT_HEIGHT = 0.65


class World(Protocol):
    def color(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        """An 8-bit RGB image."""

    def depth(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        """Metres along the optical axis; infinite where nothing is hit."""

    def scan(self, pose: np.ndarray, height: float, angles: np.ndarray) -> np.ndarray:
        """Ranges of a level laser above the robot's centre; infinite where nothing is hit."""

    def fits(self, pose: np.ndarray) -> bool:
        """Whether the robot can stand here without touching anything."""

    def start_pose(self, rng: np.random.Generator) -> np.ndarray:
        """A pose in the open."""
