"""Sensor frames, which are decoded and perceived only if they become keyframes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.floor_network import FloorNetwork
from gmc_ros.record import Keyframe

KEPT_WIDTH = 320


@dataclass(frozen=True)
class Frame:
    stamp: float
    perceive: Callable[[], Keyframe | None]  # None if the frame turns out to be unreadable


@cache
def floor_network() -> FloorNetwork:
    return FloorNetwork.trained()


def color_keyframe(stamp: float, image: np.ndarray, camera: Camera) -> Keyframe:
    edge = FloorEdge.from_probability(floor_network().floor_probability(image), camera)
    scale = min(KEPT_WIDTH / camera.width, 1)
    kept = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", kept[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return Keyframe(stamp, edge, jpeg.tobytes())
