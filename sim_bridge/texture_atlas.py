"""All of a scene's textures in one array, so that a frame is sampled without a loop over materials."""

import cv2
import numpy as np

LEVELS = 7


class TextureAtlas:
    def __init__(self, textures: list[np.ndarray]) -> None:
        images = []
        for texture in textures:
            level = cv2.cvtColor(texture, cv2.COLOR_RGB2RGBA)
            for _ in range(LEVELS):
                images.append(cv2.copyMakeBorder(level, 0, 1, 0, 1, cv2.BORDER_WRAP))
                halved = (max(level.shape[1] // 2, 1), max(level.shape[0] // 2, 1))
                level = cv2.resize(level, halved, interpolation=cv2.INTER_AREA)
        self._heights, self._widths = np.array([image.shape[:2] for image in images], np.float32).T - 1
        self._starts = np.cumsum([0] + [image.size // 4 for image in images])
        self._texels = np.concatenate([image.reshape(-1) for image in images]).view(np.uint32)

    def sample(self, texture: np.ndarray, u: np.ndarray, v: np.ndarray, footprint: np.ndarray) -> np.ndarray:
        """Bilinear RGBA, from the mipmap that suits a pixel `footprint` texels wide."""
        image = texture * LEVELS + np.rint(np.log2(np.clip(footprint, 1, 2 ** (LEVELS - 1)))).astype(np.intp)
        column, rightwards = _wrapped(u, self._widths.take(image))
        row, downwards = _wrapped(v, self._heights.take(image))
        stride = self._widths.take(image).astype(np.intp) + 1
        corner = self._starts.take(image) + row * stride + column

        def texels(index: np.ndarray) -> np.ndarray:
            return self._texels.take(index).view(np.uint8).reshape(1, -1, 4)

        upper = _blend(texels(corner), texels(corner + 1), rightwards)
        lower = _blend(texels(corner + stride), texels(corner + stride + 1), rightwards)
        return _blend(upper, lower, downwards)[0]


def _wrapped(coordinate: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shifted = coordinate - 0.5 / size
    texel = (shifted - np.floor(shifted)) * size
    whole = np.minimum(np.floor(texel), size - 1)
    return whole.astype(np.intp), (texel - whole).astype(np.float32)[None]


def _blend(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(first, second, 1 - share, share)
