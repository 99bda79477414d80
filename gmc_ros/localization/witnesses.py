"""Whether what the sensor saw contradicts the wheels, as it does when they slip or odometry is reset."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.localization.filter import PoseFilter
from gmc_ros.localization.registration import place, register
from gmc_ros.localization.tracks import Flow
from gmc_ros.mapping.grid import BODY_RADIUS
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.perception.surfaces import Surfaces
from gmc_ros.perception.view import LocalView

MIN_WITNESSES = 10
# Along a corridor, most walls look the same whether the robot moves or not.
MIN_SURFACE_SHARE, MIN_TRACK_SHARE = 0.7, 0.6
MIN_FIT = 0.3
MAX_WALL_SIGMA = 0.3
MIN_WALL_POINTS = 3


@dataclass(frozen=True)
class Witnesses:
    view: LocalView
    earlier: Surfaces
    later: Surfaces
    flow: Flow | None

    def prefer(self, rival: np.ndarray, claimed: np.ndarray) -> bool:
        """Whether a rival step explains most of what was seen, and much that the claimed one cannot."""
        # A floor edge can be imagined, and then stays put in the image; corners cannot.
        explain, share = (
            (self.flow.explained_by, MIN_TRACK_SHARE) if self.flow else (self._fit, MIN_SURFACE_SHARE)
        )
        by_rival = explain(rival)
        if by_rival.sum() < max(MIN_WITNESSES, share * len(by_rival)):
            return False
        by_claim = explain(claimed)
        if not self.flow and abs(claimed[0]) > abs(claimed[2]):
            # A corridor's sides cannot tell how far the robot drove.
            by_claim |= by_rival & (np.abs(self.later.normals[:, 0]) < 0.5)
        only_rival, only_claim = np.sum(by_rival & ~by_claim), np.sum(by_claim & ~by_rival)
        return bool(only_rival >= MIN_WITNESSES and only_rival > 5 * only_claim)

    def miss(self, step: np.ndarray) -> bool:
        """Whether measured surfaces hardly fit this step, as when a wheel skids in a turn."""
        if not isinstance(self.view, RangeFan):
            return False
        ahead = se2.apply(step, self.later.points)[:, 0] > 0  # of the earlier keyframe, so seen by it too
        return bool(ahead.sum() >= 3 * MIN_WITNESSES and self._fit(step)[ahead].mean() < MIN_FIT)

    def bar(self, step: np.ndarray, kept: list[Surfaces], belief: PoseFilter) -> bool:
        """Whether the step leads into a mapped wall, with no floor in sight to say that it has gone.

        A camera that is pushed against a wall is too close to see anything of it; a laser is not.
        """
        ahead = np.abs(self.view.far[:, 1] - self.view.origin[1]) < BODY_RADIUS
        free = np.linalg.norm(self.view.far - self.view.near, axis=1)[ahead]
        if (
            not (self.view.blind_radius and ahead.any())
            or step[0] < abs(step[2]) / 2
            or np.median(free) > BODY_RADIUS
        ):
            return False
        if self.flow:
            moving = ~self.flow.explained_by(step * [0, 0, 1])
            if moving.sum() > max(MIN_WITNESSES, len(moving) / 2):
                return False
        walls = Surfaces.join(kept)
        points, normals = place(walls, se2.between(belief.poses[-1], belief.poses[1:]))
        in_the_way = (np.abs(points[:, 1]) < BODY_RADIUS) & (np.abs(points[:, 0]) < step[0] + BODY_RADIUS)
        in_the_way &= (normals[:, 0] < -0.3) & (belief.relative_sigmas()[walls.keyframe] < MAX_WALL_SIGMA)
        return bool(in_the_way.sum() >= MIN_WALL_POINTS)

    def _fit(self, step: np.ndarray) -> np.ndarray:
        """Which surface points agree, roughly, with this step."""
        tolerance = 0.03 + 0.05 * np.hypot(step[0], step[1]) + 0.15 * abs(se2.wrap(step[2]))
        both = Surfaces.join([self.earlier, self.later])
        matches = register(both, np.array([np.zeros(3), step]), np.array([[0, 1]]), 0)
        agree = np.zeros(len(self.later.points), bool)
        agree[matches.later - len(self.earlier.points)] = np.abs(matches.errors) < tolerance
        return agree
