"""What the corners of a stretch say about each step between its keyframes, and about the tilt."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.parallax import BY_TILT, ERROR, MIN_INVERSE_DEPTH, Parallax, guess_depths
from gmc_ros.localization.tracks import MIN_TRACKS
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.record import Keyframe

MAX_TRACKS = 60  # the sharpest of each step
FREE_DEPTH_VARIANCE = 1.0  # a guess at an obstacle's depth is biased, and bias would add up over the steps


class TrackedSteps:
    def __init__(self, keyframes: list[Keyframe], calibration: Calibration) -> None:
        found = []
        for step, (before, after) in enumerate(pairwise(keyframes)):
            edge, later = before.observation, after.observation
            if len(after.flow) >= MIN_TRACKS and isinstance(edge, FloorEdge) and isinstance(later, FloorEdge):
                cameras = calibration.camera(edge.camera), calibration.camera(later.camera)
                flow = after.flow[
                    np.argsort(-np.abs(np.linalg.det(after.flow[:, 4:].reshape(-1, 2, 2))))[:MAX_TRACKS]
                ]
                depths = guess_depths(flow[:, :2], cameras[0], edge)
                found.append(Parallax.of(flow, cameras, *depths, step=step))
        self._parallax = Parallax.join(found) if found else None
        self._tilt = calibration.tilt

    def normals(self, steps: np.ndarray, tilt: float, slack: float) -> np.ndarray:
        """A 5x5 normal matrix for each step: in the step, the tilt and the error."""
        if (parallax := self._parallax) is None:
            return np.zeros((len(steps), 5, 5))
        on_floor = parallax.on_floor
        parallax = replace(parallax, variances=np.where(on_floor, parallax.variances, FREE_DEPTH_VARIANCE))
        rows, by_depth, _ = parallax.linearize(steps)
        rows[..., ERROR] += (tilt - self._tilt) * rows[..., BY_TILT]
        refined = np.clip(parallax.refined_depths(rows, by_depth)[0], MIN_INVERSE_DEPTH, 5)
        self._parallax = replace(
            parallax, inverse_depths=np.where(on_floor, parallax.inverse_depths, refined)
        )
        return parallax.normals(parallax.whitened(rows, by_depth), len(steps), slack)
