"""A map as it is saved."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import Grid
from gmc_ros.places.place import Place


@dataclass(frozen=True)
class Survey:
    places: list[Place]
    poses: np.ndarray
    links: np.ndarray  # of graph.LINKS

    def renumbered(self) -> list[Place]:
        """Its places, with all their keyframes counted as before those of a new run."""
        count = max(
            (one.number + 1 for place in self.places for one in place.glimpses + place.revisit), default=0
        )
        return [place.changed(lambda one: one._replace(number=one.number - count)) for place in self.places]

    def draw(self) -> Grid:
        """In the order in which it was seen, as later views overturn earlier ones."""
        grid, places = Grid(), zip(self.places, self.poses, strict=True)
        glimpses = [(one, pose) for place, pose in places for one in place.glimpses + place.revisit]
        for (_, offset, keyframe), pose in sorted(glimpses, key=lambda each: each[0].number):
            grid.insert(se2.compose(pose, offset), keyframe.observation.view(), keyframe.obstacles)
        return grid
