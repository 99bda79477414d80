"""Seeded textures for houses: drawn from nothing, or picked from a folder of photographs."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

SIZE = 128
# File name prefixes, as ambientCG names its materials.
PHOTO_KINDS = {
    "floor": ("woodfloor", "tiles", "carpet", "concrete", "marble", "planks", "terrazzo", "cork", "tatami"),
    "wall": ("plaster", "paint", "wallpaper", "bricks", "concrete", "tiles", "travertine"),
    "wood": ("wood", "bamboo", "planks"),
    "fabric": ("fabric", "carpet"),
}


class Textures:
    def __init__(self, rng: np.random.Generator, photos: Path | None = None) -> None:
        self._rng = rng
        self._photos = sorted(photos.glob("*.jpg")) if photos else []

    def floor(self) -> np.ndarray:
        return self._pick("floor", self._planks(), self._planks(), self._tiles(), self._cloth())

    def wall(self) -> np.ndarray:
        if self._rng.random() < 0.5:
            return self.paint()
        return self._pick("wall", self.paint(), self._stripes(), self._tiles())

    def wood(self) -> np.ndarray:
        return self._pick("wood", self._grain(), self._grain(), self.paint(), self.plastic())

    def fabric(self) -> np.ndarray:
        return self._pick("fabric", self._cloth(), self._cloth(), self._stripes(), self.picture())

    def paint(self) -> np.ndarray:
        return _texture(self._color(0.25, 0.65), self._noise(8, 8, 0.015) * self._noise(64, 64, 0.015))

    def plastic(self) -> np.ndarray:
        return _texture(self._color(0.9, 0.05), self._noise(4, 4, 0.02))

    def picture(self) -> np.ndarray:
        image = self.plastic()
        for _ in range(self._rng.integers(4, 30)):
            corners = self._rng.integers(0, SIZE, 2) + self._rng.integers(-35, 35, (4, 2))
            cv2.fillPoly(image, [corners.astype(np.int32)], self._color(0.8, 0.1).tolist(), cv2.LINE_AA)
        return image

    def _pick(self, kind: str, *drawn: np.ndarray) -> np.ndarray:
        photos = [path for path in self._photos if path.name.startswith(PHOTO_KINDS[kind])]
        if photos and self._rng.random() < 0.7:
            return np.asarray(cv2.imread(str(photos[self._rng.integers(len(photos))])))[..., ::-1].copy()
        return drawn[self._rng.integers(len(drawn))]

    def _color(self, max_saturation: float, min_value: float, max_hue: float = 360) -> np.ndarray:
        hsv = self._rng.uniform([0, 0, min_value], [max_hue, max_saturation, 0.95])
        return 255 * cv2.cvtColor(hsv.astype(np.float32).reshape(1, 1, 3), cv2.COLOR_HSV2RGB)[0, 0]

    def _noise(self, columns: int, rows: int, strength: float) -> np.ndarray:
        """A smooth gain around one that tiles without a seam."""
        return (
            1 + strength * _enlarger(rows) @ self._rng.standard_normal((rows, columns)) @ _enlarger(columns).T
        )

    def _blocks(self, columns: int, rows: int, variety: float, joint: float) -> np.ndarray:
        gains = 1 + variety * self._rng.standard_normal((rows, columns))
        blocks = np.kron(gains, np.ones((SIZE // rows, SIZE // columns)))
        blocks[:: SIZE // rows] = blocks[:, :: SIZE // columns] = joint
        return blocks

    def _timber(self) -> np.ndarray:
        warmth = np.array([1, 0.7, 0.45]) ** self._rng.uniform(0.3, 1.5)
        return self._rng.uniform(80, 230) * warmth

    def _grain(self) -> np.ndarray:
        return _texture(self._timber(), self._noise(3, 48, 0.08))

    def _planks(self) -> np.ndarray:
        boards = self._blocks(2, 8, 0.1, 0.65)
        staggered = [np.roll(row, self._rng.integers(SIZE), axis=1) for row in np.split(boards, 8)]
        return _texture(self._timber(), np.concatenate(staggered) * self._noise(6, 64, 0.06))

    def _tiles(self) -> np.ndarray:
        count = int(self._rng.choice([2, 4, 8]))
        tiles = self._blocks(count, count, self._rng.uniform(0, 0.15), self._rng.uniform(0.4, 1.2))
        return _texture(self._color(0.35, 0.3), tiles * self._noise(16, 16, 0.04))

    def _cloth(self) -> np.ndarray:
        return _texture(self._color(0.6, 0.2), self._noise(64, 64, 0.09) * self._noise(10, 10, 0.04))

    def _stripes(self) -> np.ndarray:
        return _texture(self._color(0.4, 0.5), self._noise(16, 1, 0.1) * self._noise(64, 64, 0.02))


@cache
def _enlarger(cells: int) -> np.ndarray:
    """The matrix of cubic interpolation from a ring of this many cells to SIZE."""
    thrice = np.tile(np.eye(cells), (3, 1))
    return cv2.resize(thrice, (cells, 3 * SIZE), interpolation=cv2.INTER_CUBIC)[SIZE:-SIZE]


def _texture(color: np.ndarray, gain: np.ndarray) -> np.ndarray:
    # Plane by plane, as NumPy is slow along an axis of three.
    return cv2.merge(list(np.clip(color[:, None, None] * gain, 0, 255).astype(np.uint8)))
