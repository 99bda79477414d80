"""The one pipeline behind live topics, bags and the simulator."""

import time
from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import replace
from operator import is_

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.localization.calibration import YAW, Calibration
from gmc_ros.localization.localizer import Localizer
from gmc_ros.mapping.grid import Grid, Occupancy
from gmc_ros.mapping.intruders import with_intruder
from gmc_ros.perception.sensing import Frame
from gmc_ros.perception.view import LocalView
from gmc_ros.places.atlas import Atlas
from gmc_ros.places.doubts import clashes, clashes_both_ways
from gmc_ros.places.place import Place
from gmc_ros.places.survey import Survey
from gmc_ros.places.surveyor import Fix, Surveyor
from gmc_ros.record import Keyframe, Record
from gmc_ros.shutter import REFRESH_PERIOD, Shutter

MIN_JUMP, CARRIED_RADIUS = 0.1, 2.0  # metres
AT_REST = 1e-4  # metres and radians
# The robot drove blind if no frame came for this many seconds and this many odometry messages.
BLIND_TIME, BLIND_MESSAGES = 2.0, 10


def draw_map(record: Record, calibration: Calibration, keyframe_poses: Iterable[np.ndarray]) -> Grid:
    grid = Grid()
    for keyframe, pose in zip(record.keyframes, keyframe_poses, strict=True):
        grid.insert(pose, calibration.view(keyframe), keyframe.obstacles)
    return grid


def with_tracks(record: Record) -> Record:
    """With the corners that tracking follows, which a record made with another head lacks."""
    localizer = Localizer(record, Calibration())
    return replace(
        record, keyframes=[localizer.add_keyframe(k, k.observation.view())[1] for k in record.keyframes]
    )


def replay(record: Record, calibration: Calibration) -> "Pipeline":
    """Maps a finished run again, as if it had had this calibration from the start. It perceives nothing."""
    pipeline = Pipeline(calibration, draws=False)
    pipeline.record.stamps, pipeline.record.odometry = record.stamps, record.odometry
    for keyframe in record.keyframes:
        pipeline.add_keyframe(keyframe)
    pipeline.record.faults, pipeline.record.ranges = record.faults, record.ranges
    return pipeline


class Pipeline:
    def __init__(
        self,
        calibration: Calibration | None = None,
        atlas: Atlas | None = None,
        draws: bool = True,
        in_background: bool = False,
        forgets: bool = True,
    ) -> None:
        """`atlas` may hold a saved map. Without `draws` there is no live grid; `survey` gives the result."""
        atlas, self.record = atlas or Atlas(), Record()
        self.shutter = Shutter(self.record)
        self.localizer = Localizer(self.record, calibration or Calibration())
        self.grid = atlas.survey().draw() if draws else Grid()
        self.fix = Fix(atlas.state, atlas.estimate())
        self.grows = atlas.grows
        self.is_whole = not atlas.size  # the record alone would give this map again
        self.closures = 0
        self._forgets = forgets  # lets go of keyframes that add nothing to the map
        self._surveyor, self._draws = Surveyor(atlas, draws, in_background), draws
        self.view: LocalView | None = None
        self.seen: Keyframe | None = None  # what the view came from; at rest, it is not in the record
        self._view_pose = np.zeros(3)
        self.tracking_seconds = 0.0  # about what a replay would take
        self._estimate, self._estimated_at = Link(), np.zeros(3)
        self._basis: tuple[object, ...] = ()  # what that estimate rests on

    def estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """The pose at the newest odometry message, and its covariance."""
        odometry, basis = self.record.odometry[-1], (self.fix, self.localizer.latest, self.calibration)
        # At rest, odometry still comes dozens of times a second.
        is_current = len(self._basis) and all(map(is_, basis, self._basis))
        if not is_current or np.abs(odometry - self._estimated_at).max() > AT_REST:
            self._estimate = self.fix.locate(self.localizer.estimate(self.record.stamps[-1]))
            self._basis, self._estimated_at = basis, odometry
        estimate = self._estimate
        # The whole map may be turned against the robot's base, by the error in the sensor's yaw.
        pose, swing = estimate.motion, np.array([-estimate.motion[1], estimate.motion[0], 0])
        return pose, estimate.covariance + self.calibration.covariance[YAW, YAW] * np.outer(swing, swing)

    @property
    def calibration(self) -> Calibration:
        return self.localizer.calibration

    @property
    def view_stamp(self) -> float:
        return self.shutter.seen_stamp

    @property
    def is_lost(self) -> bool:
        return self.fix.state in ("lost", "hinted")

    def hint(self, estimate: Link) -> None:
        """Where the user says that the robot is now, once there is a keyframe."""
        back = Link(
            se2.between(self.localizer.estimate(self.record.stamps[-1]).motion, self.localizer.latest.motion)
        )
        self.is_whole = False
        self._surveyor.change(lambda atlas: atlas.hint(estimate.then(back)))
        self._take_fixes()

    def survey(self) -> Survey:
        """The best that can be made of the run so far."""
        self._surveyor.change(Atlas.solve)
        survey = self._surveyor.ask(Atlas.survey)
        self._take_fixes()
        return survey

    def path(self) -> np.ndarray:
        """A pose for each odometry message, as of the last survey."""
        path = se2.integrate(self.calibration.head.correct(self.record.twists()))
        return self.calibration.pin(self.record, path, self.fix.keyframe_poses)

    def local_map(self, radius: float) -> Occupancy:
        """The map to drive by, once there is a view."""
        assert self.view is not None
        pose = self.fix.place(self._view_pose)
        return with_intruder(self.grid.around(pose, radius), pose, self.view)

    def add_odometry(self, stamp: float, pose: np.ndarray) -> bool:
        """Returns whether the pose was taken: one that is not newer than the last is not."""
        record = self.record
        if record.stamps:
            if stamp <= record.stamps[-1]:
                return False
            yaw = record.odometry[-1][2]
            pose = np.array([pose[0], pose[1], yaw + se2.wrap(pose[2] - yaw)])
        record.stamps.append(stamp)
        record.odometry.append(pose)
        self._take_fixes()
        self._step_waiting_frames()
        self.localizer.catch_up()
        return True

    def add_frame(self, frame: Frame) -> None:
        self.shutter.add(frame, self.calibration.time_offset)
        self._step_waiting_frames()

    def add_ranges(self, frame: Frame) -> None:
        """From a depth camera or a laser beside the RGB one. It maps nothing, but teaches the network."""
        record = self.record
        wanted = record.keyframes and not (
            record.ranges and record.ranges[-1].stamp >= record.keyframes[-1].stamp
        )
        if (
            wanted
            and 0 <= frame.stamp - record.keyframes[-1].stamp < REFRESH_PERIOD
            and (ranges := frame.perceive())
        ):
            record.ranges.append(ranges)

    def add_keyframe(self, keyframe: Keyframe) -> None:
        """The step from perception to the map."""
        view = self.calibration.view(keyframe)
        began = time.thread_time()
        odometry_held, keyframe = self.localizer.add_keyframe(keyframe, view)
        if not odometry_held or self._was_blind(keyframe.stamp):
            self.record.faults.append(keyframe.stamp)
        self.record.keyframes.append(keyframe)
        localizer, mounted = self.localizer, self.calibration.mounted(keyframe)
        self._surveyor.add(mounted, localizer.step, localizer.latest, looks=localizer.looks)
        self._take_fixes()
        self.tracking_seconds += time.thread_time() - began
        self._draw(keyframe, view, self.localizer.keyframe_poses[-1])

    def recalibrate(self, calibration: Calibration) -> None:
        before = self.calibration
        self.localizer.recalibrate(calibration)
        change = Calibration(tilt=calibration.tilt - before.tilt, yaw=calibration.yaw - before.yaw)
        if change.tilt or change.yaw:
            self._surveyor.change(lambda atlas: atlas.remount(change.mounted), calibration.remounts(before))
        self._take_fixes()

    def _take_fixes(self) -> None:
        keyframes = self.record.keyframes
        for fix in self._surveyor.fixes():
            before, self.fix, news = self.fix, fix, fix.news
            self.closures += len(news.closures)
            for earlier, later, link in news.closures:
                if earlier >= 0:
                    self.record.add_loop(earlier, later, link)
            for number in news.breaks:
                insort(self.record.faults, keyframes[number].stamp)
                self.localizer.forget()
            for number in news.forgotten * self._forgets:
                keyframes[number], self.is_whole = keyframes[number].forgotten(), False
            if self.fix.grid:
                self.grid, since = self.fix.grid, len(self.fix.keyframe_poses)
                for keyframe, pose in zip(
                    keyframes[since:], self.localizer.keyframe_poses[since:], strict=True
                ):
                    self._insert(keyframe, self.calibration.view(keyframe), pose)
            elif self._draws and self.grows and not self.is_lost:
                self._follow_jump(*(one.place(self.localizer.latest.motion) for one in (before, fix)))

    def _follow_jump(self, before: np.ndarray, after: np.ndarray) -> None:
        """A large map is redrawn rarely. Until then, what is too near to see again moves with the pose."""
        if self.view and np.abs(se2.difference(after, before)).dot([1, 1, CARRIED_RADIUS]) > MIN_JUMP:
            self.grid.carry(before, after, CARRIED_RADIUS)

    def _step_waiting_frames(self) -> None:
        offset = self.calibration.time_offset
        for frame, purpose in self.shutter.release(offset):
            if frame.stamp + offset >= self.localizer.stamp and (keyframe := frame.perceive()):
                if purpose == "keyframe":
                    self.add_keyframe(keyframe)
                else:
                    self._refresh(keyframe, frame.stamp + offset, purpose == "refresh")

    def _refresh(self, keyframe: Keyframe, stamp: float, is_due: bool) -> None:
        view, pose = self.calibration.view(keyframe), self.localizer.estimate(stamp).motion
        last, motion = self.record.keyframes[-1], se2.between(self.localizer.keyframe_poses[-1], pose)
        # A sensor that is still starting up must not leave a standing robot without a record.
        is_first_sight = view.sees_floor.any() and not self.calibration.view(last).sees_floor.any()
        if is_first_sight or (is_due and self._may_have_been_carried(last, keyframe, motion)):
            self.add_keyframe(keyframe)
        else:
            # At rest nothing is triangulated, so what the last keyframe found still stands.
            seen = replace(keyframe, obstacles=se2.apply(se2.inverse(motion), last.obstacles))
            (self._draw if is_due else self._show)(seen, view, pose)

    def _may_have_been_carried(self, before: Keyframe, now: Keyframe, motion: np.ndarray) -> bool:
        earlier, later = (Place.of(self.calibration.mounted(one)) for one in (before, now))
        is_odd = clashes if self.is_lost else clashes_both_ways
        return self.fix.state == "doubting" or is_odd(earlier.compare(later, motion))

    def _insert(self, keyframe: Keyframe, view: LocalView, pose: np.ndarray) -> None:
        if self._draws and not self.is_lost:
            self.grid.insert(self.fix.place(pose), view, keyframe.obstacles)

    def _draw(self, keyframe: Keyframe, view: LocalView, pose: np.ndarray) -> None:
        self._insert(keyframe, view, pose)
        self.shutter.drawn_stamp = keyframe.stamp
        self._show(keyframe, view, pose)

    def _show(self, keyframe: Keyframe, view: LocalView, pose: np.ndarray) -> None:
        self.seen, self.view, self._view_pose = keyframe, view, pose
        self.shutter.seen_stamp = keyframe.stamp

    def _was_blind(self, stamp: float) -> bool:
        messages = bisect_left(self.record.stamps, stamp) - bisect_left(self.record.stamps, self.view_stamp)
        return self.view is not None and stamp - self.view_stamp > BLIND_TIME and messages > BLIND_MESSAGES
