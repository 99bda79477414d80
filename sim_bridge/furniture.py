"""Furniture, as boxes and cylinders. A piece has its back on x = 0 and is centred on y = 0."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sim_bridge.textures import Textures

# Written out, as importing trimesh would hold up the first map. A corner's digit has the bits x, y and z.
_CUBE_FACES = ("130", "410", "032", "240", "173", "514", "571", "372", "642", "276", "654", "756")
CUBE = np.array(list(np.ndindex(2, 2, 2)), float)[[list(map(int, face)) for face in _CUBE_FACES]]
_RIM = [(0.5 + np.cos(angle) / 2, 0.5 + np.sin(angle) / 2) for angle in np.linspace(0, 2 * np.pi, 13)[:-1]]
CYLINDER = np.array(
    [
        triangle
        for a, b in zip(_RIM, _RIM[1:] + _RIM[:1], strict=True)
        for triangle in (
            [(*a, 0), (0.5, 0.5, 0), (*b, 0)],
            [(*a, 0), (*b, 0), (*a, 1)],
            [(*a, 1), (*b, 0), (*b, 1)],
            [(*a, 1), (*b, 1), (0.5, 0.5, 1)],
        )
    ]
)

Span = tuple[float, float]


@dataclass(frozen=True)
class Solid:
    triangles: np.ndarray
    texture: np.ndarray
    uvs: np.ndarray | None = None  # without them, the texture is projected onto each face


Piece = Callable[[np.random.Generator, Textures], list[Solid]]


def box(x: Span, y: Span, z: Span, texture: np.ndarray, shape: np.ndarray = CUBE) -> Solid:
    low, high = np.sort([x, y, z]).T
    return Solid(low + shape * (high - low), texture)


def _legs(depth: float, half: float, height: float, thickness: float, texture: np.ndarray) -> list[Solid]:
    return [
        box((x, x + thickness), (y, y + thickness), (0, height), texture)
        for x in (0.02, depth - thickness - 0.02)
        for y in (0.02 - half, half - thickness - 0.02)
    ]


def cabinet(rng: np.random.Generator, textures: Textures) -> list[Solid]:
    depth, half, height = rng.uniform([0.3, 0.2, 0.45], [0.6, 0.8, 2.0])
    wood, handle, lift = textures.wood(), textures.plastic(), float(rng.choice([0, 0, 0.06, 0.12]))
    solids = [box((0, depth), (-half, half), (lift, height), wood), *_legs(depth, half, lift, 0.05, wood)]
    front = wood if rng.random() < 0.6 else textures.wood()
    for level in np.arange(lift + 0.08, height - 0.3, 0.32):
        solids.append(box((depth, depth + 0.012), (0.02 - half, half - 0.02), (level, level + 0.29), front))
        solids.append(box((depth, depth + 0.03), (-0.06, 0.06), (level + 0.14, level + 0.16), handle))
    return solids


def bookcase(rng: np.random.Generator, textures: Textures) -> list[Solid]:
    half, height = rng.uniform([0.3, 0.8], [0.6, 2.0])
    wood = textures.wood()
    solids = [box((0, 0.32), (y, y + 0.03), (0, height), wood) for y in (-half, half - 0.03)]
    for level in np.arange(0, height - 0.3, 0.38):
        solids.append(box((0, 0.31), (0.03 - half, half - 0.03), (level, level + 0.05), wood))
        books = (0.03 - half, rng.uniform(0, half - 0.03))
        solids.append(box((0.02, 0.25), books, (level + 0.05, level + 0.28), textures.picture()))
    return solids


def table(rng: np.random.Generator, textures: Textures) -> list[Solid]:
    depth, half = rng.uniform([0.45, 0.3], [0.85, 0.7])
    height, wood = float(rng.choice([0.42, 0.74, 0.74])), textures.wood()
    top = box((0, depth), (-half, half), (height - 0.05, height), wood)
    return [top, *_legs(depth, half, height - 0.05, rng.uniform(0.035, 0.08), wood)]


def chair(rng: np.random.Generator, textures: Textures) -> list[Solid]:
    wood = textures.wood()
    return [
        box((0, 0.44), (-0.22, 0.22), (0.42, 0.47), textures.fabric()),
        box((0, 0.04), (-0.22, 0.22), (0.47, 0.9), wood),
        *_legs(0.44, 0.22, 0.42, rng.uniform(0.025, 0.05), wood),
    ]


def sofa(rng: np.random.Generator, textures: Textures) -> list[Solid]:
    half, lift, fabric = rng.uniform(0.4, 1.05), float(rng.choice([0, 0.05, 0.1])), textures.fabric()
    return [
        box((0.2, 0.82), (0.15 - half, half - 0.15), (lift, 0.43), fabric),
        box((0, 0.2), (0.15 - half, half - 0.15), (lift, 0.85), fabric),
        *(box((0, 0.85), (y, y + 0.15), (lift, 0.62), fabric) for y in (-half, half - 0.15)),
        *_legs(0.85, half, lift, 0.06, textures.wood()),
    ]


def bed(rng: np.random.Generator, textures: Textures) -> list[Solid]:
    half, lift, wood = rng.uniform(0.45, 0.75), float(rng.choice([0, 0.15])), textures.wood()
    return [
        box((0.05, 1.95), (-half, half), (lift, 0.3), wood),
        box((0.05, 1.93), (0.02 - half, half - 0.02), (0.3, 0.52), textures.fabric()),
        box((0, 0.05), (-half, half), (0, 0.95), wood),
        *_legs(1.95, half, lift, 0.07, wood),
    ]


def clutter(rng: np.random.Generator, textures: Textures) -> list[Solid]:
    """A bin, a pot, a carton or a bag."""
    half, height = rng.uniform([0.08, 0.1], [0.22, 0.65])
    texture = (textures.plastic, textures.fabric, textures.wood)[rng.integers(3)]()
    return [box((0, 2 * half), (-half, half), (0, height), texture, (CUBE, CYLINDER)[rng.integers(2)])]


PIECES: tuple[Piece, ...] = (cabinet, cabinet, bookcase, sofa, sofa, bed, table, chair, clutter, clutter)
AGAINST_WALLS = (cabinet, bookcase, sofa, bed)
