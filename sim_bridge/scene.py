"""Textured triangles, z-up with the floor at z = 0."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Part:
    triangles: np.ndarray  # (n, 3 corners, xyz)
    uvs: np.ndarray  # (n, 3 corners, 2): texture widths rightwards and heights downwards
    texture: np.ndarray  # 8-bit RGB
    gloss: float = 0.0  # share of light that it mirrors when seen at a grazing angle


@dataclass(frozen=True)
class Scene:
    parts: list[Part]
    lamps: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    ambient: float = 0.8


def face_normals(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals and areas."""
    cross = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    length = np.maximum(np.linalg.norm(cross, axis=1), 1e-12)
    return cross / length[:, None], length / 2
