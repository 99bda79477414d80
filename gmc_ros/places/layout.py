"""Places at their poses, and the keyframes of this run among them."""

from dataclasses import dataclass, field

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.places.graph import PoseGraph
from gmc_ros.places.place import Agreement, Place
from gmc_ros.places.search import Patch
from gmc_ros.places.trail import Trail

PATCH_PLACES, PATCH_SIGMA = 25, 0.2
WITNESSES, MAX_WITNESS_SIGMA = 4, 0.75


@dataclass
class News:
    """By the numbers of this run's keyframes."""

    closures: list[tuple[int, int, Link]] = field(default_factory=list)  # negative: one of a saved map's
    forgotten: list[int] = field(default_factory=list)  # which the map no longer needs
    breaks: list[int] = field(default_factory=list)  # which came after the robot was carried


@dataclass
class Layout:
    places: list[Place]
    graph: PoseGraph
    trail: Trail = field(default_factory=Trail)
    news: News = field(default_factory=News)

    @property
    def last(self) -> int:
        return len(self.places) - 1

    def motion(self, start: int, end: int) -> np.ndarray:
        return se2.between(self.graph.poses[start], self.graph.poses[end])

    def distances(self, index: int, others: np.ndarray) -> np.ndarray:
        """Between viewpoints: a camera must also look the same way."""
        poses, focus = self.graph.poses, self.places[index].focus
        foci = se2.rotate(poses[others, 2], focus) - se2.rotate(poses[index, 2], focus)
        return np.linalg.norm(poses[others, :2] - poses[index, :2], axis=1) + np.linalg.norm(foci, axis=1)

    def patch(self, indices: np.ndarray, origin: np.ndarray) -> Patch:
        return Patch([self.places[i] for i in indices], se2.between(origin, self.graph.poses[indices]))

    def recent(self, first: int = 0) -> Patch:
        """The latest places from `first` on, about the last."""
        latest = np.arange(max(self.last - PATCH_PLACES, first), self.last + 1)
        return self.patch(latest[self.graph.sigmas(latest, self.last) < PATCH_SIGMA], self.graph.poses[-1])

    def agreement(self, earlier: int, later: int, slack: float = 0.0) -> Agreement:
        return self.places[earlier].compare(self.places[later], self.motion(earlier, later), slack)

    def witnessed(self, count: int) -> Agreement:
        """The last place, by the nearest of the first `count`."""
        nearest = np.argsort(self.distances(self.last, np.arange(count)))[:WITNESSES]
        sigmas = zip(nearest, self.graph.sigmas(nearest, self.last), strict=True)
        return Agreement.total(
            [self.agreement(other, self.last, sigma) for other, sigma in sigmas if sigma < MAX_WITNESS_SIGMA]
        )

    def merge(self, gone: int, heir: int, keeps_views: bool) -> None:
        offset, place = self.motion(heir, gone), self.places.pop(gone)
        dropped = place.glimpses
        if keeps_views:
            moved = [one._replace(offset=se2.compose(offset, one.offset)) for one in place.glimpses]
            dropped, self.places[heir].revisit = self.places[heir].revisit, moved
        self.news.forgotten += [one.number for one in dropped + place.revisit if one.number >= 0]
        self.trail.merge(gone, heir, offset)
        self.graph.merge(gone, heir)
