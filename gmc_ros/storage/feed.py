"""Feeds ROS messages to a pipeline. The live mapper and the bag commands both go through it."""

from collections import Counter
from collections.abc import Callable

from gmc_ros.geometry.frame_tree import FrameTree
from gmc_ros.pipeline import Pipeline
from gmc_ros.settings import CameraSettings, Sensor
from gmc_ros.storage import messages
from gmc_ros.storage.clocks import FrameClock, Timeline
from gmc_ros.storage.messages import Message, frame_name, stamp_of
from gmc_ros.storage.sensors import SensorInput


class Feed:
    def __init__(
        self,
        pipeline: Pipeline,
        source: tuple[Sensor, str],
        base_frame: str,
        camera: CameraSettings,
        warn: Callable[[str], object] = lambda reason: None,
    ) -> None:
        """`source` is a sensor and its topic. `warn` is told each reason for dropping a message, once."""
        self.pipeline, self.base_frame = pipeline, base_frame
        self.tree, self.timeline, self.frame_clock = FrameTree(), Timeline(), FrameClock()
        self.dropped: Counter[str] = Counter()
        self.input = SensorInput(*source, self.tree, base_frame, camera, self.drop)
        self._warn = warn

    def teacher(self, sensor: Sensor, topic: str) -> SensorInput:
        """A range sensor beside the camera, whose messages go to `on_ranges`."""
        return SensorInput(sensor, topic, self.tree, self.base_frame, CameraSettings(), self.drop)

    def on_transforms(self, message: Message) -> None:
        for link in message.transforms:
            if (matrix := messages.transform_matrix(link.transform)) is not None:
                self.tree.add(frame_name(link.header.frame_id), frame_name(link.child_frame_id), matrix)

    def on_odometry(self, message: Message) -> bool:
        """Takes an Odometry or a TransformStamped, and returns whether it moved the pose on."""
        shift, pose = self.timeline.shift, messages.odometry_pose(message)
        if pose is None:
            self.drop("an odometry pose is NaN, uninitialised or without a rotation: check the base's driver")
            return False
        if (stamp := self.timeline.place(stamp_of(message))) is None:
            self.drop("odometry stamps repeat, run backwards or leap: check the base's clock")
            return False
        if self.timeline.shift != shift:
            self.drop(f"the clock stepped back {self.timeline.shift - shift:.0f} s; mapping carries on")
            self.pipeline.shutter.clear()
            self.pipeline.record.faults.append(stamp)
        self.frame_clock.on_odometry(stamp)
        if self.frame_clock.skew:
            self.pipeline.shutter.clear()
        return self.pipeline.add_odometry(stamp, pose)

    def on_frame(self, message: Message) -> None:
        self.frame_clock.on_frame(stamp_of(message) + self.timeline.shift)
        if skew := self.skew():
            self.drop(skew)
        elif frame := self.input.frame(message, self.timeline.shift, self.pipeline.calibration.vision):
            self.pipeline.add_frame(frame)

    def on_ranges(self, source: SensorInput, message: Message) -> None:
        if frame := source.frame(message, self.timeline.shift):
            self.pipeline.add_ranges(frame)

    def skew(self) -> str | None:
        if not (skew := self.frame_clock.skew):
            return None
        side = "ahead of" if skew > 0 else "behind"
        return f"{self.input.topic} is stamped {abs(skew):.1f} s {side} the odometry: synchronise the clocks"

    def drop(self, reason: str) -> None:
        if reason not in self.dropped:
            self._warn(reason)
        self.dropped[reason] += 1
