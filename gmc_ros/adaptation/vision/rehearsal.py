"""Labelled renderings, given this camera's dimness and grain. They keep other rooms from being forgotten."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from gmc_ros.perception.sensing import decompress
from gmc_ros.perception.vision import HEIGHT, WIDTH, shrink
from gmc_ros.record import Record

Draw = Callable[[np.random.Generator], tuple[np.ndarray, ...]]  # a picture, its floor, and its weights

RENDERINGS = Path(__file__).with_name("renderings.npz")
PATCH = 32
NOISY = 0.045  # grain over brightness
# A close-up is wrong all over at first, and at full weight would drown what the edges teach.
LITTLE_FLOOR, CLOSE_UP_WEIGHT = 0.03, 0.2


class Rehearsal:
    def __init__(self, own: np.ndarray) -> None:
        """`own` are pictures from the robot's camera."""
        with np.load(RENDERINGS) as stored:
            self._images = decompress(stored["jpeg"].tobytes()).reshape(-1, HEIGHT, WIDTH, 3)
            self._floors = stored["floors"]
        self._levels = own.mean(axis=(1, 2, 3))
        self._grains = np.array(list(map(_grain, own)))

    @classmethod
    def of(cls, records: list[Record]) -> "Rehearsal":
        return cls(
            np.array([shrink(decompress(k.jpeg)) for record in records for k in record.keyframes[::4]])
        )

    @property
    def is_noisy(self) -> bool:
        """Noise is in every picture, where a patterned wallpaper is only in most."""
        return bool(np.percentile(self._grains.std(axis=(1, 2, 3)), 10) > NOISY)

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        index, level = rng.integers(len(self._images)), rng.choice(self._levels)
        relative = (self._images[index] / (self._images[index].mean() + 1)).astype(np.float32)
        patches = self._grains[rng.integers(len(self._grains), size=(HEIGHT // PATCH, WIDTH // PATCH))]
        grain = patches.swapaxes(1, 2).reshape(HEIGHT, WIDTH, 3)
        # Some cameras' noise grows with the light, and some cameras' does not.
        noisy = level * (relative + grain * relative ** rng.random())
        floor = self._floors[index] / np.float32(255)
        weight = 1 if floor.mean() > LITTLE_FLOOR else CLOSE_UP_WEIGHT
        return noisy.clip(0, 255).astype(np.uint8), floor, np.full_like(floor, weight)


def _grain(image: np.ndarray) -> np.ndarray:
    """The fine detail of the picture's plainest patch, as a share of its brightness."""
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 3)
    detail = (image - smooth) / (smooth.mean(axis=2, keepdims=True) + 1)
    patches, levels = (
        each.reshape(HEIGHT // PATCH, PATCH, -1, PATCH, 3).swapaxes(1, 2).reshape(-1, PATCH, PATCH, 3)
        for each in (detail, smooth)
    )
    # Where a picture is black or burnt out, it has no grain to show.
    typical = np.argsort(np.abs(levels.mean(axis=(1, 2, 3)) - image.mean()))[: len(patches) // 2]
    return patches[typical[patches[typical].std(axis=(1, 2, 3)).argmin()]]
