"""Sensor frames, which are decoded and perceived only if they become keyframes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.floor_network import HEIGHT, WIDTH, FloorNetwork, shrink
from gmc_ros.record import Keyframe

KEPT_WIDTH = 320
MIN_SLOPE, MIN_SLOPED_PIXELS = 1.2, 60  # grey levels a pixel; in the network's image


@dataclass(frozen=True)
class Frame:
    stamp: float
    perceive: Callable[[], Keyframe | None]  # None if the frame turns out to be unreadable


@cache
def floor_network() -> FloorNetwork:
    return FloorNetwork.trained()


def color_keyframe(stamp: float, image: np.ndarray, camera: Camera) -> Keyframe:
    scale = min(KEPT_WIDTH / camera.width, 1)
    kept = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    camera = camera.resized(kept.shape[1], kept.shape[0])
    # In the dark or under a cover the network would find a floor in the noise.
    floor = floor_network().floor_probability(kept) if _shows_something(kept) else np.zeros((HEIGHT, WIDTH))
    edge = FloorEdge.from_probability(floor, camera)
    _, jpeg = cv2.imencode(".jpg", kept[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
    return Keyframe(stamp, edge, jpeg.tobytes())


def _shows_something(image: np.ndarray) -> bool:
    smooth = cv2.GaussianBlur(cv2.cvtColor(shrink(image), cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 1.2)
    return bool(np.sum(np.hypot(*np.gradient(smooth)) > MIN_SLOPE) > MIN_SLOPED_PIXELS)
