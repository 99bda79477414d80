"""Labels on which a clip's views, its motion and its range sensor agree. They vote on a plan of the floor."""

import cv2
import numpy as np

from gmc_ros.adaptation.vision.clips import Clip
from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from gmc_ros.mapping.grid import BODY_RADIUS
from gmc_ros.perception.floor_edge import MAX_RANGE
from gmc_ros.perception.view import LocalView, runs_of
from gmc_ros.perception.vision import HEIGHT, WIDTH

CELL = 0.025
THICKNESS = 0.15  # metres behind an edge that a view calls obstacle
OUTRIGHT = 50.0  # the vote of what was measured, where a camera's view from a metre away has one
LEAST_VOTE = 0.02
SUBCELL_BITS = 3


def consensus(clip: Clip, floors: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Probabilities of floor, mended by the other views; a half where nothing is known."""
    floors = np.where(evidence == 0, floors, evidence > 0).astype(np.float32)
    plan = _Plan(clip.poses)
    for pose, view in zip(clip.poses, clip.views(floors), strict=True):
        plan.add(pose, view, 1.0, 1.0)
    for pose, view in clip.ranges:
        # A laser passes over shoes and under chairs, so its free floor is only another opinion.
        plan.add(pose, view, OUTRIGHT if view.blind_radius else 1.0, OUTRIGHT)
    plan.add_driven(clip.poses)
    agreed = np.array([plan.seen_from(*each) for each in zip(clip.poses, clip.cameras, strict=True)])
    return np.where(evidence < 0, 0, np.where(np.isnan(agreed), floors, agreed))


def labels_of(floors: np.ndarray, agreed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Targets and their weights, from the network's own probabilities and the consensus."""
    # Behind a column's first obstacle, the plan shows floor that the picture may not.
    visible = np.minimum.accumulate(np.clip(3 * agreed - 1, 0, 1)[:, ::-1], axis=1)[:, ::-1]
    hidden = visible == 0
    weights = np.where(hidden, 1 - np.minimum(agreed, 2 * floors), np.abs(2 * agreed - 1))
    return visible.astype(np.float32), weights.clip(0, 1).astype(np.float32)


class _Plan:
    def __init__(self, poses: np.ndarray) -> None:
        self._corner = poses[:, :2].min(axis=0) - MAX_RANGE - 1
        columns, rows = ((np.ptp(poses[:, :2], axis=0) + 2 * MAX_RANGE + 2) / CELL).astype(int)
        self._votes = np.zeros((rows, columns, 2), np.float32)  # for floor, and for obstacle

    def add(self, pose: np.ndarray, view: LocalView, free_vote: float, obstacle_vote: float) -> None:
        ranges = np.linalg.norm(view.far - view.origin, axis=1, keepdims=True) + 1e-9
        far = view.origin + (view.far - view.origin) * np.minimum(MAX_RANGE / ranges, 1)
        behind = far + (view.hit[:, None] & (ranges < MAX_RANGE)) * THICKNESS * (far - view.origin) / ranges
        near, far, behind, origin = (
            self._cells(se2.apply(pose, p)) for p in (view.near, far, behind, view.origin)
        )
        (left, top), (right, bottom) = np.array(
            [np.vstack([near, behind]).min(0), np.vstack([near, behind]).max(0) + 2], int
        )
        drawn = np.zeros((bottom - top, right - left, 2), np.float32)
        # Each direction's stretch of obstacle is drawn apart, so that none spans a gap in depth.
        beside = 0.5 * ((far - origin) @ [[0, 1], [-1, 0]]) * _spacing(view)
        strips = np.stack([far - beside, far + beside, behind + beside, behind - beside], axis=1)[view.hit]
        floors = [np.vstack([far[run], near[run][::-1]]) for run in runs_of(view.sees_floor)]
        for polygons, votes in ((floors, (free_vote, 0)), (strips, (0, obstacle_vote))):
            for polygon in polygons:
                corners = np.rint((polygon - [left, top]) * 2**SUBCELL_BITS).astype(np.int32)
                cv2.fillPoly(drawn, [corners], votes, shift=SUBCELL_BITS)
        rows, columns = np.ogrid[top:bottom, left:right]
        squared_ranges = CELL**2 * ((columns - origin[0]) ** 2 + (rows - origin[1]) ** 2)
        self._votes[top:bottom, left:right] += drawn / np.maximum(squared_ranges, 0.5)[..., None]

    def add_driven(self, poses: np.ndarray) -> None:
        path = np.rint(self._cells(poses[:, :2])).astype(np.int32)
        cv2.polylines(self._votes, [path], False, (OUTRIGHT, 0), round(2 * BODY_RADIUS / CELL))

    def seen_from(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        """Each pixel's share of votes for floor; NaN where there are none."""
        ground = camera.floor_points(np.arange(WIDTH), np.arange(HEIGHT)[:, None], 2 * MAX_RANGE)
        places = self._cells(se2.apply(pose, ground)).astype(np.float32)
        floor, obstacle = cv2.split(cv2.remap(self._votes, places[..., 0], places[..., 1], cv2.INTER_LINEAR))
        return floor / np.where(floor + obstacle > LEAST_VOTE, floor + obstacle, np.nan)

    def _cells(self, points: np.ndarray) -> np.ndarray:
        return (points - self._corner) / CELL


def _spacing(view: LocalView) -> float:
    """The radians between neighbouring rays."""
    return float(np.median(np.abs(se2.wrap(np.diff(np.angle((view.far - view.origin) @ [1, 1j]))))))
