"""Feeds ROS messages to a pipeline. The live mapper and the bag commands both go through it."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from gmc_ros.errors import GmcError
from gmc_ros.geometry.frame_tree import FrameTree
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.perception.sensing import Frame, color_keyframe
from gmc_ros.pipeline import Pipeline
from gmc_ros.record import Keyframe
from gmc_ros.settings import Sensor
from gmc_ros.storage import messages
from gmc_ros.storage.messages import Message, frame_name, stamp_of

MAX_LEAP = 30.0  # seconds


def camera_info_topic(image_topic: str) -> str:
    """By image_transport's convention: beside the image, whichever transport carries that."""
    raw_topic = image_topic.removesuffix("/compressed").removesuffix("/compressedDepth")
    return "".join(raw_topic.rpartition("/")[:2]) + "camera_info"


class Feed:
    def __init__(
        self,
        pipeline: Pipeline,
        sensor: Sensor,
        topic: str,
        base_frame: str,
        warn: Callable[[str], object] = lambda reason: None,
    ) -> None:
        """`warn` is told each reason for dropping a message, the first time that it occurs."""
        self.pipeline, self.sensor, self.topic, self.base_frame = pipeline, sensor, topic, base_frame
        self.tree = FrameTree()
        self.dropped: Counter[str] = Counter()
        self.frame_stamp: float | None = None
        self._warn = warn
        self._odometry_stamp = 0.0
        self._camera_info: Message = None

    def on_transforms(self, message: Message) -> None:
        for link in message.transforms:
            if (matrix := messages.transform_matrix(link.transform)) is not None:
                self.tree.add(frame_name(link.header.frame_id), frame_name(link.child_frame_id), matrix)

    def on_camera_info(self, message: Message) -> None:
        self._camera_info = message

    def on_odometry(self, message: Message) -> bool:
        """Returns whether the message moved the pose on."""
        if (pose := messages.planar_pose(message.pose.pose)) is None:
            self._drop(
                "an odometry pose is NaN, uninitialised or without a rotation: check the base's driver"
            )
        elif self._leaps(stamp_of(message)):
            self._drop("an odometry stamp leaps far ahead of the others: check the base's clock")
        elif self.pipeline.add_odometry(stamp_of(message), pose):
            return True
        else:
            self._drop("odometry stamps repeat or run backwards: check the base's clock")
        return False

    def on_frame(self, message: Message) -> None:
        self.frame_stamp = stamp = stamp_of(message)
        if self.sensor == "scan":
            # A scan is stamped at its first beam.
            stamp += message.time_increment * len(message.ranges) / 2
        self.pipeline.add_frame(Frame(stamp, partial(self._perceive, stamp, message)))

    def clock_gap(self) -> str | None:
        """Says so if frames and odometry are too far apart in time to be paired."""
        stamps = self.pipeline.record.stamps
        if self.frame_stamp is None or not stamps or abs(gap := self.frame_stamp - stamps[-1]) < 1:
            return None
        return (
            f"the last stamps of {self.topic} and the odometry are {gap:+.1f} s apart: synchronise the clocks"
        )

    def _leaps(self, stamp: float) -> bool:
        """One stamp far in the future would shut out all later ones, so a leap counts once it is repeated."""
        stamps, before, self._odometry_stamp = self.pipeline.record.stamps, self._odometry_stamp, stamp
        return bool(stamps) and min(stamp - stamps[-1], abs(stamp - before)) > MAX_LEAP

    def _perceive(self, stamp: float, message: Message) -> Keyframe | None:
        try:
            mount = self._mount(frame_name(message.header.frame_id))
            if self.sensor == "scan":
                return Keyframe(stamp, RangeFan.from_scan(*messages.beams_of(message), mount))
            if self._camera_info is None:
                raise GmcError(f"there is no camera info: publish or record {camera_info_topic(self.topic)}")
            camera = messages.camera_of(self._camera_info, mount, rectified="image_rect" in self.topic)
            image = messages.color_of(message) if self.sensor == "rgb" else messages.depth_of(message)
            camera = camera.resized(image.shape[1], image.shape[0])
            if self.sensor == "rgb":
                return color_keyframe(stamp, image, camera)
            return Keyframe(stamp, RangeFan.from_depth(image, camera))
        except GmcError as error:
            self._drop(str(error))
            return None

    def _mount(self, frame: str) -> np.ndarray:
        mount = self.tree.mount(self.base_frame, frame)
        if mount is None:
            raise GmcError(
                f"there is no transform from '{self.base_frame}' to '{frame}', the frame of {self.topic}:"
                " publish it with robot_state_publisher or static_transform_publisher, and record /tf_static"
            )
        return mount

    def _drop(self, reason: str) -> None:
        if reason not in self.dropped:
            self._warn(reason)
        self.dropped[reason] += 1
