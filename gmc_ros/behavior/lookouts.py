"""Where to stand, and which way to face, to see floor that is unknown.

A camera does not see the floor around the robot, so driving up to a frontier would never reveal it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from gmc_ros.behavior.chart import Field
from gmc_ros.behavior.surroundings import distance_to
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import RESOLUTION, Occupancy

NEAREST, FURTHEST = 0.1, 1.5  # metres beyond the blind radius, between which floor is counted on to show
BEARINGS = np.radians(np.arange(0, 360, 5))
HALF_VIEW = 3  # bearings to each side; the narrowest preset's camera sees that far
SPACING, MAX_PLACES = 5, 400  # cells between the places that are tried, and how many at a time
SAME_LOOK = np.array([0.35, np.radians(20)])


@dataclass(frozen=True)
class Sight:
    """What a ray meets in each cell."""

    occupancy: Occupancy
    transparency: np.ndarray  # the chance that it gets through
    blind_radius: float

    def rays(self, places: np.ndarray, bearings: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The cells in view along each ray, and the area per radian that each is expected to show."""
        ranges = np.arange(RESOLUTION, self.blind_radius + FURTHEST, RESOLUTION)
        offsets = ranges[:, None] * np.stack([np.cos(bearings), np.sin(bearings)], axis=-1)[:, None]
        rows, columns = self.occupancy.index(places[..., None, None, :2] + offsets)
        chances = np.cumprod(self.transparency[rows, columns], axis=-1)
        far = ranges > self.blind_radius + NEAREST
        return (rows[..., far], columns[..., far]), chances[..., far] * ranges[far] * RESOLUTION

    def shown(self, look: np.ndarray) -> np.ndarray:
        """The cells that a look from this pose is likely to show."""
        half = BEARINGS[HALF_VIEW]
        cells, areas = self.rays(look, look[2] + np.linspace(-half, half, 40))
        shown = np.zeros(self.transparency.shape, bool)
        likely = areas > 0.25 * RESOLUTION * (self.blind_radius + NEAREST)
        shown[cells[0][likely], cells[1][likely]] = True
        return shown

    def lookouts(
        self, pose: np.ndarray, travel: Field, worth: np.ndarray, spent: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Poses within reach, and the worth in m² that each would show; in batches, the nearest first."""
        lattice = np.zeros(worth.shape, bool)
        lattice[::SPACING, ::SPACING] = True
        useful = distance_to(worth > 0) < self.blind_radius + FURTHEST
        places = self.occupancy.centres(lattice & useful & np.isfinite(travel.cells))
        places = np.concatenate([pose[None, :2], places[np.argsort(travel.at(places))]])
        for first in range(0, len(places), MAX_PLACES):
            yield self._rated(places[first : first + MAX_PLACES], worth, spent)

    def _rated(
        self, places: np.ndarray, worth: np.ndarray, spent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cells, areas = self.rays(places, BEARINGS)
        width = 2 * HALF_VIEW + 1
        gains = (
            width * BEARINGS[1] * uniform_filter1d((worth[cells] * areas).sum(axis=-1), width, mode="wrap")
        )
        same_place = np.linalg.norm(places[:, None] - spent[:, :2], axis=-1) < SAME_LOOK[0]
        same_way = np.abs(se2.wrap(BEARINGS - spent[:, 2:])) < SAME_LOOK[1]
        gains[same_place @ same_way] = 0
        looks = np.column_stack([places.repeat(len(BEARINGS), axis=0), np.tile(BEARINGS, len(places))])
        return looks, gains.ravel()
