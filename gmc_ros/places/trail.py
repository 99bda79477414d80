import numpy as np

from gmc_ros.geometry import se2


class Trail:
    """Each keyframe of a run, tied to a place, so that it moves when that does."""

    def __init__(self) -> None:
        self._places, self._offsets = np.zeros(0, int), np.zeros((0, 3))

    def __len__(self) -> int:
        return len(self._places)

    def add(self, place: int, offset: np.ndarray) -> None:
        self._places, self._offsets = np.append(self._places, place), np.vstack([self._offsets, offset])

    def merge(self, gone: int, heir: int, offset: np.ndarray) -> None:
        orphans = self._places == gone
        self._offsets[orphans], self._places[orphans] = se2.compose(offset, self._offsets[orphans]), heir
        self._places -= self._places > gone

    def poses(self, place_poses: np.ndarray) -> np.ndarray:
        return se2.compose(place_poses[self._places], self._offsets)
