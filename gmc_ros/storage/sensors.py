"""One sensor's messages, as frames that can be perceived."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gmc_ros.errors import GmcError
from gmc_ros.geometry.camera import Camera, camera_mount
from gmc_ros.geometry.frame_tree import FrameTree
from gmc_ros.perception.body_mask import body_mask
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.perception.sensing import Frame, Picture
from gmc_ros.perception.vision import Vision
from gmc_ros.record import Keyframe
from gmc_ros.settings import CameraSettings, Sensor
from gmc_ros.storage import messages
from gmc_ros.storage.messages import Message, camera_info_topic, frame_name, stamp_of

SWIVEL = np.radians(1.0)  # between two frames; servos and suspensions jitter by less
SETTLING = 0.4  # seconds


def picture_of(message: Message, vision: Vision | None) -> Picture:
    return Picture(messages.color_of(message), vision)


class SensorInput:
    def __init__(
        self,
        sensor: Sensor,
        topic: str,
        tree: FrameTree,
        base_frame: str,
        settings: CameraSettings,
        drop: Callable[[str], None],
    ) -> None:
        """`drop` is told why a message is of no use."""
        self.sensor, self.topic = sensor, topic
        self.camera: Camera | None = None  # as last perceived
        self.fault: str | None = None  # why the last one was not
        self.seconds = 0.0  # that perceiving the last frame took
        self.picture_of = picture_of  # a lookahead may have it ready
        self._tree, self._base_frame, self._settings, self._drop = tree, base_frame, settings, drop
        self._mask = body_mask(settings.mask)
        self._camera_info: Message = None
        self._mount: np.ndarray | None = None
        self._swivelled_at = -np.inf

    def on_camera_info(self, message: Message) -> None:
        self._camera_info = message

    def frame(self, message: Message, shift: float, vision: Vision | None = None) -> Frame | None:
        """None while a pan-tilt unit moves, as TF then trails the picture. `shift` is added to the stamp."""
        stamp, before = stamp_of(message) + shift, self._mount
        self._mount = mount = self._find_mount(message)
        if self.sensor == "scan":
            # A scan is stamped at its first beam.
            stamp += message.time_increment * len(message.ranges) / 2
        elif before is not None and mount is not None and np.abs(mount - before).max() > SWIVEL:
            self._swivelled_at = stamp
        if 0 <= stamp - self._swivelled_at < SETTLING:
            return None
        return Frame(stamp, partial(self._perceive, stamp, message, mount, vision))

    def _find_mount(self, message: Message) -> np.ndarray | None:
        given = self._settings
        if given.height and self.sensor != "scan":
            return camera_mount(given.height, np.radians(given.tilt), given.ahead)
        return self._tree.mount(self._base_frame, frame_name(message.header.frame_id))

    def _perceive(
        self, stamp: float, message: Message, mount: np.ndarray | None, vision: Vision | None
    ) -> Keyframe | None:
        self.fault, began = None, time.monotonic()
        try:
            # TF may have come while the frame waited.
            mount = self._required_mount(message) if mount is None else mount
            if self.sensor == "scan":
                return Keyframe(stamp, RangeFan.from_scan(*messages.beams_of(message), mount))
            picture = self.picture_of(message, vision) if self.sensor == "rgb" else None
            image = picture.image if picture else messages.depth_of(message)
            self.camera = camera = replace(self._lens(image.shape[1], image.shape[0], mount), mask=self._mask)
            if picture:
                return picture.keyframe(stamp, camera)
            return Keyframe(stamp, RangeFan.from_depth(image, camera))
        except GmcError as error:
            self.fault = str(error)
            self._drop(self.fault)
            return None
        finally:
            self.seconds = time.monotonic() - began

    def _required_mount(self, message: Message) -> np.ndarray:
        if (mount := self._find_mount(message)) is not None:
            return mount
        other = (
            ""
            if self.sensor == "scan"
            else "; or give the camera's height and tilt (--height and --tilt, or its settings)"
        )
        raise GmcError(
            f"there is no transform from '{self._base_frame}' to '{frame_name(message.header.frame_id)}', the"
            f" frame of {self.topic}: publish it with robot_state_publisher, and record /tf_static{other}"
        )

    def _lens(self, width: int, height: int, mount: np.ndarray) -> Camera:
        mount = messages.optical_mount(mount)
        if self._settings.fov:
            return Camera.from_fov(width, height, np.radians(self._settings.fov), mount)
        if self._camera_info is None:
            topic = camera_info_topic(self.topic)
            raise GmcError(f"there is no camera info: publish or record {topic}, or {messages.GIVE_FOV}")
        return messages.camera_of(self._camera_info, mount, "image_rect" in self.topic).resized(width, height)
