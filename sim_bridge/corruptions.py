"""What a real camera does to a clean picture."""

from dataclasses import dataclass

import cv2
import numpy as np

EXPOSURE_MEMORY = 0.9  # share of the exposure's error that lasts into the next frame


@dataclass(frozen=True)
class CameraFaults:
    noise: float = 0.0  # standard deviation, in grey levels
    shutter: float = 0.0  # seconds over which turning smears the picture
    exposure: float = 0.0  # standard deviation of the logarithm of the gain
    tilt: float = 0.0  # radians by which the true mount differs from the reported one
    yaw: float = 0.0


class Spoiler:
    def __init__(self, faults: CameraFaults, rng: np.random.Generator) -> None:
        self._faults, self._rng, self._log_gain = faults, rng, 0.0

    def spoil(self, image: np.ndarray, pixels_per_second: float) -> np.ndarray:
        faults, rng = self._faults, self._rng
        if not (faults.noise or faults.shutter or faults.exposure):
            return image
        half = abs(pixels_per_second) * faults.shutter / 2
        reach = np.arange(-np.ceil(half), np.ceil(half) + 1)
        smear = np.clip(half + 0.5 - np.abs(reach), 0, 1)
        self._log_gain *= EXPOSURE_MEMORY
        self._log_gain += rng.normal(0, faults.exposure * np.sqrt(1 - EXPOSURE_MEMORY**2))
        lit = cv2.filter2D(image, cv2.CV_32F, np.exp(self._log_gain) * smear[None] / smear.sum())
        return np.clip(lit + faults.noise * rng.standard_normal(lit.shape, np.float32), 0, 255).astype(
            np.uint8
        )
