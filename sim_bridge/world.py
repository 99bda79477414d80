"""What every simulator back end provides. Poses are planar, in a z-up world with its floor at z = 0."""

from typing import Protocol

import numpy as np

from gmc_ros.geometry.camera import Camera
from sim_bridge.floor_plan import FloorPlan


class World(Protocol):
    plan: FloorPlan

    def color(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        """An 8-bit RGB image."""

    def depth(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        """Metres along the optical axis; infinite where nothing is hit."""

    def scan(self, pose: np.ndarray, height: float, angles: np.ndarray) -> np.ndarray:
        """Ranges of a level laser above the robot's centre; infinite where nothing is hit."""
