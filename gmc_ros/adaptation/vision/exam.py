"""Validates a network on held-out clips: by their views' consensus, and by what their motion alone shows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmc_ros.adaptation.vision.clips import Clip
from gmc_ros.adaptation.vision.consensus import consensus
from gmc_ros.adaptation.vision.planes import motion_evidence
from gmc_ros.localization.calibration import Calibration
from gmc_ros.perception.vision import Vision, shipped_vision
from gmc_ros.record import Record
from gmc_ros.threads import side_by_side

MAX_HELD_OUT = 4
SAME_EDGE = 0.1  # metres
MIN_GAIN, MAX_NEW_CONTRADICTIONS = 0.02, 0.03
BLIND = 0.3  # more contradictions than the best rival; a guess has a half

Rival = Vision | None  # None is the shipped one


class Marks(NamedTuple):
    agreement: float  # F1 of the obstacles that single views place, against the consensus
    contradictions: float  # share of the pixels that motion settles, which it calls the opposite


@dataclass(frozen=True)
class Sight:
    vision: Rival  # the one to use from now on
    adopted: bool
    verdict: str

    @classmethod
    def best(cls, marks: dict[Rival, Marks], current: Rival) -> "Sight":
        before, limit = marks[current].agreement, marks[current].contradictions + MAX_NEW_CONTRADICTIONS
        winner = max(
            (rival for rival in marks if marks[rival].contradictions <= limit), key=marks.__getitem__
        )
        after, what = marks[winner].agreement, "agreement among held-out views"
        if after < before + MIN_GAIN:
            return cls(current, False, f"Vision is unchanged, at {before:.0%} {what}.")
        change = "adapted" if winner else "back as shipped"
        return cls(winner, True, f"Vision is {change}, from {before:.0%} to {after:.0%} {what}.")


def set_aside(sections: list[Record]) -> tuple[list[Record], list[Record]]:
    """Those to learn from, and the last few to examine on; none of these if there are too few."""
    split = len(sections) - min(len(sections) // 4, MAX_HELD_OUT)
    return sections[:split], sections[split:]


class Exam:
    def __init__(self, sections: list[Record], calibration: Calibration) -> None:
        self._clips = [Clip.of(section, calibration) for section in sections]
        self._evidence = list(map(motion_evidence, self._clips))
        self._current = calibration.vision

    def marks(self, *candidates: Vision) -> dict[Rival, Marks]:
        """The shipped network always takes part: it is the better again when the lights come back on."""
        images = [clip.images for clip in self._clips]
        read = {
            rival: side_by_side((rival or shipped_vision()).floor_probabilities, images)
            for rival in dict.fromkeys([self._current, None, *candidates])
        }
        wrong = {rival: self._contradictions(floors) for rival, floors in read.items()}
        # The consensus is of all rivals alike, so that none sets its own exam; but the blind would spoil it.
        sighted = [read[rival] for rival in read if wrong[rival] < min(wrong.values()) + BLIND]
        pooled = [np.mean(floors, axis=0) for floors in zip(*sighted, strict=True)]
        answers = self._edges(list(map(consensus, self._clips, pooled, self._evidence)))
        return {
            rival: Marks(self._agreement(floors, *answers), wrong[rival]) for rival, floors in read.items()
        }

    def decide(self, *candidates: Vision) -> Sight:
        return Sight.best(self.marks(*candidates), self._current)

    def _edges(self, floors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        views = [view for clip, some in zip(self._clips, floors, strict=True) for view in clip.views(some)]
        return np.array([view.hit for view in views]), np.array([view.far for view in views])

    def _agreement(self, floors: list[np.ndarray], true_hits: np.ndarray, true_ends: np.ndarray) -> float:
        hits, ends = self._edges(floors)
        right = hits & true_hits & (np.linalg.norm(ends - true_ends, axis=2) < SAME_EDGE)
        return 2 * right.sum() / max(hits.sum() + true_hits.sum(), 1)

    def _contradictions(self, floors: list[np.ndarray]) -> float:
        evidence, called = np.concatenate(self._evidence), np.sign(np.concatenate(floors) - 0.5)
        # Floor and obstacles count alike, however rare either is.
        wrong = [
            np.sum(called[evidence == kind] == -kind) / (np.sum(evidence == kind) + 1e3) for kind in (1, -1)
        ]
        return sum(wrong) / 2
