"""The obstacles seen on each leg of a round trip, placed by the head alone: where they part, it is wrong."""

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.mapping.grid import RESOLUTION
from gmc_ros.record import Record

LEGS = ("outward", "returning")


class TripLegs:
    def __init__(self, keyframe: int, pose: np.ndarray) -> None:
        """From this keyframe on, whose pose this is."""
        self._keyframe, self._pose = keyframe, pose
        self._cells: dict[str, set[tuple[int, int]]] = {leg: set() for leg in LEGS}

    def extend(self, record: Record, calibration: Calibration, phase: str) -> None:
        """By the record's new keyframes, which were all taken in this phase."""
        head, offset = calibration.head, calibration.time_offset
        while len(pair := record.keyframes[self._keyframe : self._keyframe + 2]) == 2:
            twists = record.twists_between(pair[0].stamp + offset, pair[1].stamp + offset)[0]
            step, views = se2.integrate(head.correct(twists))[-1:], list(map(calibration.view, pair))
            self._pose = se2.compose(self._pose, (step + head.residuals(step, views))[0])
            self._keyframe += 1
            if phase in LEGS:
                cells = se2.apply(self._pose, views[1].far[views[1].hit]) // RESOLUTION
                self._cells[phase].update(map(tuple, cells.astype(int).tolist()))

    def obstacles(self, leg: str) -> np.ndarray:
        return RESOLUTION * (np.array(list(self._cells[leg])).reshape(-1, 2) + 0.5)
