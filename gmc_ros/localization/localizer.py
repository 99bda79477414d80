"""The robot's pose in the map: calibrated odometry, corrected by looking at each keyframe."""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link, positive_part
from gmc_ros.localization import sighting
from gmc_ros.localization.calibration import TILT, Calibration
from gmc_ros.localization.filter import CAUTION, POSE, PoseFilter
from gmc_ros.localization.head import LinearHead
from gmc_ros.localization.jumps import MAX_CATCH_UP, is_jump
from gmc_ros.localization.tracks import Tracks
from gmc_ros.localization.witnesses import Witnesses
from gmc_ros.perception.corners import texture
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.surfaces import Surfaces
from gmc_ros.perception.view import LocalView
from gmc_ros.record import Keyframe, Record

MAX_KEPT, RECENT = 60, 6  # keyframes that new ones are matched against
MAX_PENDING = 400  # odometry messages that the filter trails by, so that late frames can still be placed
MIN_SLIP = 0.05  # metres, or radians
SLIP_SIGMAS, RESET_SIGMAS = np.array([0.02, 0.02, 0.002]), np.array([0.02, 0.02, 0.03])
SKID_SIGMAS = np.array([0.05, 0.05, 0.08])


class Verdict(NamedTuple):
    odometry_held: bool  # since the last keyframe; it does not after a slip or a reset
    keyframe: Keyframe  # with what tracking has added


class Localizer:
    def __init__(self, record: Record, calibration: Calibration) -> None:
        """Reads the odometry of `record`, which grows as the robot drives."""
        self._record = record
        self.calibration = calibration
        self.keyframe_poses: list[np.ndarray] = []
        self._filter = PoseFilter(calibration.covariance[:TILT, :TILT])
        self.stamp = -np.inf  # up to which the filter has taken odometry in
        self._kept: dict[int, Surfaces] = {}  # by keyframe, in the order of the filter's poses
        self._tracks: Tracks | None = None
        self._view: LocalView | None = None
        self.latest = Link()  # the last keyframe's pose
        self.step = Link()  # to it from the keyframe before

    @property
    def looks(self) -> bool:
        """Other heads are compared as their authors use them: alone."""
        return isinstance(self.calibration.head, LinearHead)

    def estimate(self, stamp: float) -> Link:
        """A jump in odometry counts only once a keyframe has confirmed it."""
        twists, jumps = self._pending(stamp)
        pose, covariance = self._filter.predict(twists[~jumps], self.calibration.head)
        return Link(pose, CAUTION * covariance)

    def catch_up(self) -> None:
        """Takes in old odometry while no keyframe comes, so that the cost of an estimate stays bounded."""
        stamps = self._record.stamps
        if len(stamps) - bisect_left(stamps, self.stamp) > MAX_PENDING:
            twists, jumps = self._pending(stamps[-MAX_PENDING // 2])
            self._filter.advance(twists[~jumps], self.calibration.head)
            self.stamp = stamps[-MAX_PENDING // 2]

    def add_keyframe(self, keyframe: Keyframe, view: LocalView) -> Verdict:
        stamp = max(keyframe.stamp + self.calibration.time_offset, self.stamp)
        twists, jumps = self._pending(stamp)
        surfaces = self.calibration.surfaces(keyframe, view)
        if self.looks:
            verdict = self._look(keyframe, view, surfaces, twists, jumps)
        else:
            verdict = Verdict(self._apply_head(view, surfaces, twists, jumps), keyframe)
        self.stamp, self._view = stamp, view
        self._note_step()
        self._keep(surfaces)
        return verdict

    def recalibrate(self, calibration: Calibration) -> None:
        """The pose stays where it is, and the new calibration takes over from there."""
        if calibration.remounts(self.calibration):
            self.forget()
            self._tracks = None
        now = self._record.stamps[-1] if self._record.stamps else -np.inf
        before = self.estimate(now).motion
        self._filter.forget_biases(calibration.covariance[:TILT, :TILT])
        self.calibration = calibration
        self._filter.poses[0] = se2.compose(
            before, se2.between(self.estimate(now).motion, self._filter.poses[0])
        )

    def forget(self) -> None:
        """All but the last keyframe."""
        while len(self._kept) > 1:
            self._drop(0)

    def closure_error(self, start: float, end: float) -> tuple[float, float]:
        """The metres and degrees by which raw odometry ends elsewhere than the map says, over this time."""
        stamps = self._record.keyframe_stamps
        first, last = np.clip(np.searchsorted(stamps, [start, end]), 0, len(stamps) - 1)
        raw = [self._record.pose_at(stamps[index] + self.calibration.time_offset) for index in (first, last)]
        error = se2.between(*raw) - se2.between(self.keyframe_poses[first], self.keyframe_poses[last])
        return float(np.hypot(*error[:2])), float(np.degrees(se2.wrap(error[2])))

    def _pending(self, stamp: float) -> tuple[np.ndarray, np.ndarray]:
        """The twists that the filter has yet to take in, and which of them are jumps."""
        twists, wholes, durations = self._record.twists_between(self.stamp, stamp)
        return twists, is_jump(wholes, durations)

    def _step(self, twists: np.ndarray) -> np.ndarray:
        return se2.between(self._filter.poses[-1], self._filter.predict(twists, self.calibration.head)[0])

    def _apply_head(self, view: LocalView, surfaces: Surfaces, twists: np.ndarray, jumps: np.ndarray) -> bool:
        held = True
        if self._kept and jumps.any():
            previous = next(reversed(self._kept.values()))
            held = self._advance_as_witnessed(Witnesses(view, previous, surfaces, None), twists, jumps)
        else:
            self._filter.advance(twists[~jumps], self.calibration.head)
        if self._view:
            step = self._step(twists[:0])
            step += self.calibration.head.residuals(step[None], [self._view, view])[0]
            self._filter.poses[0] = se2.compose(self._filter.poses[-1], step)
        return held

    def _look(
        self, keyframe: Keyframe, view: LocalView, surfaces: Surfaces, twists: np.ndarray, jumps: np.ndarray
    ) -> Verdict:
        edge, flow, held = keyframe.observation, None, True
        if isinstance(edge, FloorEdge):
            image, camera = texture(keyframe.jpeg), self.calibration.camera(edge.camera)
            if self._tracks and self._tracks.image.shape == image.shape:
                flow = self._tracks.follow(image, camera, self._step(twists[~jumps]))
        if self._kept:
            kept = list(self._kept.values())
            held = self._advance_as_witnessed(Witnesses(view, kept[-1], surfaces, flow), twists, jumps)
            sighting.correct(self._filter, kept, surfaces, flow)
            if flow:
                self._forget_what_has_gone(view)
        else:
            self._filter.advance(twists[~jumps], self.calibration.head)
        if isinstance(edge, FloorEdge):
            survivors = flow.survivors(self._step(twists[:0])) if flow else None
            self._tracks = Tracks.found(image, camera, edge, survivors)
            keyframe = replace(keyframe, obstacles=self._tracks.obstacles())
        return Verdict(held, replace(keyframe, flow=flow.pixels) if flow else keyframe)

    def _advance_as_witnessed(self, witnesses: Witnesses, twists: np.ndarray, jumps: np.ndarray) -> bool:
        """Believes the wheels unless the sensor refutes them, and returns whether it did."""
        step, turn_only = self._step(twists), twists * [0, 0, 1]
        if jumps.any():
            absurd = np.abs(twists[jumps, :2]).sum() > MAX_CATCH_UP
            rivals = [twists[~jumps]] if absurd or witnesses.prefer(self._step(twists[~jumps]), step) else []
        else:
            # A slide in a turn on the spot is an error to calibrate, and no slip.
            slips = [twists[:0], turn_only] if np.abs(step[::2]).min() > MIN_SLIP else [twists[:0]]
            rivals = [slip for slip in slips if witnesses.prefer(self._step(slip), step)]
            if not rivals and witnesses.bar(step, list(self._kept.values()), self._filter):
                rivals = [turn_only]
        self._filter.advance(rivals[0] if rivals else twists, self.calibration.head)
        if rivals:
            self._filter.doubt_pose(RESET_SIGMAS if jumps.any() else SLIP_SIGMAS)
        elif witnesses.miss(step):
            self._filter.doubt_pose(SKID_SIGMAS)
        return not rivals

    def _forget_what_has_gone(self, view: LocalView) -> None:
        """Someone who walks ahead must leave no walls behind, into which the wheels would seem to slip."""
        poses = se2.between(self._filter.poses[0], self._filter.poses[1:])
        for (index, before), pose in list(zip(self._kept.items(), poses, strict=True))[-2 * RECENT :]:
            points = se2.apply(pose, before.points)
            gone = np.linalg.norm(points, axis=1) < view.blind_radius
            gone[gone] = view.overlooks(points[gone])
            self._kept[index] = before.only(~gone)

    def _note_step(self) -> None:
        latest = Link(self._filter.poses[0].copy(), CAUTION * self._filter.covariance[POSE, POSE])
        whole, own = latest.since(self.latest), self._filter.seen_from(len(self._kept))
        # Steps that share a bias add more doubt together than each does alone. And where the filter has
        # corrected earlier poses too, the graph must be free to spread that jump.
        jump = (whole.motion - own.motion) * bool(self._kept)
        added = positive_part(whole.covariance - own.covariance) + np.outer(jump, jump)
        self.latest, self.step = latest, Link(whole.motion, own.covariance + added)

    def _keep(self, surfaces: Surfaces) -> None:
        self._kept[len(self.keyframe_poses)] = surfaces
        self.keyframe_poses.append(self._filter.state[POSE])
        self._filter.keep_pose()
        poses = self._filter.poses[1:].copy()
        for index, pose in zip(self._kept, poses, strict=True):
            self.keyframe_poses[index] = pose.copy()
        if len(poses) > MAX_KEPT:
            self._drop(
                _most_redundant(poses[:-RECENT], [len(s.points) for s in self._kept.values()][:-RECENT])
            )

    def _drop(self, place: int) -> None:
        del self._kept[list(self._kept)[place]]
        self._filter.drop_pose(place + 1)


def _most_redundant(poses: np.ndarray, sizes: list[int]) -> int:
    """The keyframe that saw little, or stood close to an older one."""
    gaps = poses[:, None] - poses
    distances = np.hypot(gaps[..., 0], gaps[..., 1]) + 1.5 * np.abs(se2.wrap(gaps[..., 2]))
    distances[np.triu_indices(len(poses))] = 1e3
    return int(np.argmin(distances.min(axis=1) * np.minimum(sizes, 15)))
