"""Sensor frames, which are decoded and perceived only if they become keyframes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.floor_edge import SURE, FloorEdge
from gmc_ros.perception.vision import Vision, shipped_vision, shrink
from gmc_ros.record import Keyframe, Record
from gmc_ros.threads import side_by_side

KEPT_WIDTH = 320


@dataclass(frozen=True)
class Frame:
    stamp: float
    perceive: Callable[[], Keyframe | None]  # None if the frame turns out to be unreadable


def compress(image: np.ndarray) -> bytes:
    """The picture as a keyframe keeps it."""
    scale = min(KEPT_WIDTH / image.shape[1], 1)
    kept = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", kept[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def decompress(jpeg: bytes) -> np.ndarray:
    image = np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def floor_probability(image: np.ndarray, vision: Vision | None = None) -> np.ndarray:
    return (vision or shipped_vision()).floor_probabilities(shrink(image)[None])[0]


class Picture:
    """Reading it is the slow part, and needs to know nothing of the camera."""

    def __init__(self, image: np.ndarray, vision: Vision | None) -> None:
        self.image, self._vision = image, vision
        self._reading: tuple[bytes, tuple[int, ...], np.ndarray] | None = None

    def read(self) -> tuple[bytes, tuple[int, ...], np.ndarray]:
        """What a keyframe keeps of it, the width and height of that, and the floor's probability."""
        if not self._reading:
            # The network reads the kept picture, so that it adapts on just what it will see.
            kept = decompress(jpeg := compress(self.image))
            self._reading = jpeg, kept.shape[1::-1], floor_probability(kept, self._vision)
        return self._reading

    def keyframe(self, stamp: float, camera: Camera) -> Keyframe:
        jpeg, size, floor = self.read()
        return Keyframe(stamp, FloorEdge.from_probability(floor, camera.resized(*size)), jpeg)


def color_keyframe(stamp: float, image: np.ndarray, camera: Camera, vision: Vision | None = None) -> Keyframe:
    return Picture(image, vision).keyframe(stamp, camera)


def perceived_again(record: Record, vision: Vision | None) -> Record:
    """The record as another network sees it."""

    def again(keyframe: Keyframe) -> Keyframe:
        if not isinstance(keyframe.observation, FloorEdge):
            return keyframe
        floor = floor_probability(decompress(keyframe.jpeg), vision)
        return replace(keyframe, observation=FloorEdge.from_probability(floor, keyframe.observation.camera))

    return replace(record, keyframes=side_by_side(again, record.keyframes))


def floor_mask(floor: np.ndarray, camera: Camera) -> np.ndarray:
    """At the camera's size: what is surely floor, and below the horizon."""
    small = camera.resized(*floor.shape[::-1])
    below = small.rays(np.arange(small.width), np.arange(small.height)[:, None])[..., 2] < 0
    return cv2.resize(floor * below, (camera.width, camera.height)) >= SURE
