"""Decides whether a patch of recent views lies at one place on a map, and at no other."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.places.closure import fit, follow, surface_cost
from gmc_ros.places.colours import moved
from gmc_ros.places.search import MAX_RANGE, PEAK_RADIUS, PEAK_TURN, Patch

CANDIDATES, REFINED = 30, 8
LEAST_WINDOW = np.array([0.6, 0.6, 0.1])
COARSE = np.diag([0.12, 0.12, 0.05]) ** 2  # of a candidate
FINE = np.diag([0.03, 0.03, 0.01]) ** 2  # of the result
MIN_POINTS, MIN_MATCHED, MAX_CONFLICT = 20, 0.5, 0.2
MAX_SIGMA = 0.09
MIN_LEAD, LEAD_SHARE = 8.0, 0.2
COLOUR_SAMPLES, MIN_ALIKE, UNLIKE_WEIGHT = 300, 0.8, 2.0
MIN_CORNERS, RIVAL_CORNERS = 50, 0.2  # the second as a share of the best's


@dataclass(frozen=True)
class Candidate:
    link: Link
    matched: float  # points
    conflicts: float
    alike: float  # the share of the colours that the map knows
    score: float

    @classmethod
    def at(cls, known: Patch, recent: Patch, link: Link) -> "Candidate":
        scores, colours = known.scores(recent, link.motion), recent.colours.samples
        alike = known.colours.share_alike(moved(colours[:: len(colours) // COLOUR_SAMPLES + 1], link.motion))
        matched, conflicts = float(scores[scores > 0].sum()), float(-scores[scores < 0].sum())
        return cls(link, matched, conflicts, alike, matched * alike**UNLIKE_WEIGHT - 2 * conflicts)

    def is_elsewhere(self, other: "Candidate") -> bool:
        x, y, yaw = se2.difference(self.link.motion, other.link.motion)
        return bool(np.hypot(x, y) > PEAK_RADIUS / 2 or abs(yaw) > PEAK_TURN / 2)


def window_of(guess: Link) -> np.ndarray:
    return LEAST_WINDOW + 3 * np.sqrt(np.diag(guess.covariance))


def recognise(known: Patch, recent: Patch, guess: Link) -> Link | None:
    """The pose of `recent` in the frame of `known`, as far from the guess as its uncertainty allows."""
    count = len(recent.samples[1])
    if count < MIN_POINTS or not len(known.surfaces.points):
        return None
    poses = known.candidates(
        recent, guess.motion, window_of(guess), CANDIDATES if len(recent.colours.samples) else REFINED
    )
    rough = sorted(
        (Candidate.at(known, recent, Link(pose, COARSE)) for pose in poses), key=lambda one: -one.score
    )
    found = [_refined(known, recent, one.link) for one in rough[:REFINED]]
    if not found:
        return None
    best = max(found, key=lambda one: one.score)
    others = [one for one in found if one.is_elsewhere(best)]
    lead = best.score - max([0, *(one.score for one in others)])
    if best.matched <= MIN_MATCHED * count or best.conflicts >= MAX_CONFLICT * best.matched:
        return None
    is_pinned = np.trace(best.link.covariance[:2, :2]) < MAX_SIGMA**2
    is_plain = is_pinned and lead > max(MIN_LEAD, LEAD_SHARE * best.score) and best.alike > MIN_ALIKE
    rivals = [one for one in others if one.score > (1 - LEAD_SHARE) * best.score]
    if is_plain or _corners_vouch(known, recent, best, rivals):
        return Link(best.link.motion, best.link.covariance + FINE)
    return None


def _corners_vouch(known: Patch, recent: Patch, best: Candidate, rivals: list[Candidate]) -> bool:
    """They are the stronger witness: another light leaves them as they are, and they pin a bare wall."""
    count = _corners_followed(known, recent, best.link.motion)
    return count > MIN_CORNERS and all(
        _corners_followed(known, recent, one.link.motion) < RIVAL_CORNERS * count for one in rivals
    )


def _refined(known: Patch, recent: Patch, guess: Link) -> Candidate:
    nearby = known.surfaces.only(np.linalg.norm(known.surfaces.points - guess.motion[:2], axis=1) < MAX_RANGE)
    return Candidate.at(known, recent, fit([surface_cost(nearby, recent.surfaces)], guess).fused(guess))


def _corners_followed(known: Patch, recent: Patch, pose: np.ndarray) -> int:
    """Between the two pictures that were taken from the most alike poses."""
    motions = se2.difference(se2.between(known.poses[:, None], se2.compose(pose, recent.poses)), np.zeros(3))
    earlier, later = np.unravel_index(
        np.linalg.norm(motions * [1, 1, 1.5], axis=2).argmin(), motions.shape[:2]
    )
    flow = follow(known.places[earlier], recent.places[later], motions[earlier, later])
    return len(flow.pixels) if flow else 0
