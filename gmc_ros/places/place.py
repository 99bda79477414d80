"""A keyframe that later ones are recognised by, and the views that are drawn with it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.perception.surfaces import Surfaces
from gmc_ros.perception.view import LocalView
from gmc_ros.places.colours import sample
from gmc_ros.record import Keyframe

AROUND = np.arange(-2, 2)  # rays
MAX_RAY_GAP = np.radians(6)  # over all of those
MARGIN, MARGIN_GROWTH = 0.15, 0.06  # metres, and per metre of range


class Glimpse(NamedTuple):
    number: int  # of the keyframe in this run's record; negative if it came with a saved map
    offset: np.ndarray  # from its place
    keyframe: Keyframe


class Agreement(NamedTuple):
    """Counts of surface points, when a later view is compared with an earlier."""

    same: int = 0
    appeared: int = 0  # where the earlier saw free floor
    vanished: int = 0

    @property
    def conflicts(self) -> int:
        return self.appeared + self.vanished

    @classmethod
    def total(cls, each: list["Agreement"]) -> "Agreement":
        return cls(*map(sum, zip(*each, strict=True)))


@dataclass
class Place:
    """Its keyframes have the calibration of the mount built in."""

    glimpses: list[Glimpse]  # its own keyframe, then those up to the next place
    revisit: list[Glimpse] = field(default_factory=list)  # from the latest place that it has absorbed

    @classmethod
    def of(cls, keyframe: Keyframe) -> "Place":
        return cls([Glimpse(0, np.zeros(3), keyframe)])

    def changed(self, change: Callable[[Glimpse], Glimpse]) -> "Place":
        return Place(list(map(change, self.glimpses)), list(map(change, self.revisit)))

    @property
    def number(self) -> int:
        return self.glimpses[0].number

    @property
    def keyframe(self) -> Keyframe:
        return self.glimpses[0].keyframe

    @cached_property
    def view(self) -> LocalView:
        return self.keyframe.observation.view()

    @cached_property
    def surfaces(self) -> Surfaces:
        return Surfaces.of(self.view)

    @cached_property
    def colours(self) -> np.ndarray:
        return sample(self.keyframe, self.surfaces)

    @cached_property
    def focus(self) -> np.ndarray:
        """Where it looks: ahead for a camera, and nowhere for a laser that sees all round."""
        sight = (self.view.far - self.view.origin) @ [1, 1j]
        directions = np.exp(1j * np.angle(sight[sight != 0]))
        mean = directions.sum() / max(len(directions), 1)
        return 1.5 * abs(mean) * np.array([mean.real, mean.imag])

    def compare(self, later: "Place", motion: np.ndarray, slack: float = 0.0) -> Agreement:
        """`slack` is how many metres the motion may be off."""
        same, appeared = self._judge(se2.apply(motion, later.surfaces.points), slack)
        kept, vanished = later._judge(se2.apply(se2.inverse(motion), self.surfaces.points), slack)
        return Agreement(same + kept, appeared, vanished)

    @cached_property
    def _outline(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sight = (self.view.far - self.view.origin) @ [1, 1j]
        rays = np.flatnonzero(self.view.sees_floor)
        rays = rays[np.argsort(np.angle(sight[rays]))]
        return np.angle(sight[rays]), np.abs(sight[rays]), self.view.hit[rays]

    def _judge(self, points: np.ndarray, slack: float) -> tuple[int, int]:
        """How many of the points this view saw too, and how many it saw through."""
        bearings, ranges, hit = self._outline
        sight = (points - self.view.origin) @ [1, 1j]
        rays = np.searchsorted(bearings, np.angle(sight))[:, None] + AROUND
        inside = (rays[:, 0] >= 0) & (rays[:, -1] < len(bearings))
        rays, distances = rays[inside], np.abs(sight[inside, None])
        seen = np.ptp(bearings[rays], axis=1) < MAX_RAY_GAP
        beyond = (ranges[rays] - distances) / (MARGIN + MARGIN_GROWTH * distances)
        straddled = hit[rays].all(axis=1) & (beyond.min(axis=1) < 0) & (beyond.max(axis=1) > 0)
        same = straddled | np.any(hit[rays] & (np.abs(beyond) < 1), axis=1)
        through = (beyond.min(axis=1) > 1) & (ranges[rays].min(axis=1) - distances[:, 0] > slack)
        return int(np.sum(seen & same)), int(np.sum(seen & through))
