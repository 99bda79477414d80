"""Decides whether a patch of recent views lies at one place on a map, and at no other."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.places.closure import fit, surface_cost
from gmc_ros.places.search import MAX_RANGE, PEAK_RADIUS, PEAK_TURN, Patch

CANDIDATES = 8
COARSE = np.diag([0.12, 0.12, 0.05]) ** 2  # of a candidate
FINE = np.diag([0.03, 0.03, 0.01]) ** 2  # of the result
MIN_POINTS, MIN_MATCHED, MAX_CONFLICT = 25, 0.5, 0.12
MAX_SIGMA = 0.06
MIN_LEAD, LEAD_SHARE = 8.0, 0.2


@dataclass(frozen=True)
class Candidate:
    link: Link
    matched: float
    conflicts: float

    @property
    def score(self) -> float:
        return self.matched - 2 * self.conflicts

    def is_elsewhere(self, other: "Candidate") -> bool:
        x, y, yaw = se2.difference(self.link.motion, other.link.motion)
        return bool(np.hypot(x, y) > PEAK_RADIUS / 2 or abs(yaw) > PEAK_TURN / 2)


def recognise(known: Patch, recent: Patch, centre: np.ndarray, window: np.ndarray) -> Link | None:
    """The pose of `recent` in the frame of `known`, within `window` of `centre`."""
    count = len(recent.samples[1])
    if count < MIN_POINTS:
        return None
    found = [_refined(known, recent, pose) for pose in known.candidates(recent, centre, window, CANDIDATES)]
    if not found:
        return None
    best = max(found, key=lambda one: one.score)
    rival = max((one.score for one in found if one.is_elsewhere(best)), default=0)
    fits = best.matched > MIN_MATCHED * count and best.conflicts < MAX_CONFLICT * best.matched
    is_pinned = np.trace(best.link.covariance[:2, :2]) < MAX_SIGMA**2
    if fits and is_pinned and best.score - rival > max(MIN_LEAD, LEAD_SHARE * best.score):
        return Link(best.link.motion, best.link.covariance + FINE)
    return None


def _refined(known: Patch, recent: Patch, pose: np.ndarray) -> Candidate:
    nearby = known.surfaces.only(np.linalg.norm(known.surfaces.points - pose[:2], axis=1) < MAX_RANGE)
    guess = Link(pose, COARSE)
    link = fit([surface_cost(nearby, recent.surfaces)], guess).fused(guess)
    scores = known.scores(recent, link.motion)
    return Candidate(link, float(scores[scores > 0].sum()), float(-scores[scores < 0].sum()))
