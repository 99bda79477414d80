"""The flat stretches of obstacle boundary in keyframes: what two maps are compared by."""

from dataclasses import dataclass, replace

import numpy as np

from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.view import LocalView

PATCH_RAYS = np.array([-12, -9, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9, 12])
PATCH_RADIUS = 0.15
PATCH_GROWTH = 0.04  # per metre of range, as rays spread
MAX_BEND = 0.15  # a patch's thickness over its length
SPACING = 0.08
MAX_POINTS = 100
MIN_SIGMA = 0.005


@dataclass(frozen=True)
class Surfaces:
    """Points of all keyframes, in order, each in its own keyframe's frame."""

    keyframe: np.ndarray
    points: np.ndarray
    normals: np.ndarray  # pointing to the side that was seen
    sigmas: np.ndarray  # along the normal
    independent: np.ndarray  # how many points its keyframe counts as
    tilt_slopes: np.ndarray  # how the points move per radian of camera tilt

    @classmethod
    def of(cls, view: LocalView, camera: Camera | None = None) -> "Surfaces":
        """`camera` is the one whose floor edge gave the view, for those who want the slopes."""
        rays, normals, sigmas = _flat_patches(view)
        points, independent = view.far[rays].astype(float), np.full(len(rays), view.independent_rays)
        slopes = camera.tilt_slopes(points) if camera else np.zeros_like(points)
        return cls(np.zeros(len(rays), int), points, normals, sigmas, independent, slopes)

    @classmethod
    def join(cls, each: list["Surfaces"]) -> "Surfaces":
        """One keyframe from each, numbered in this order."""
        owners = np.repeat(np.arange(len(each)), [len(one.points) for one in each])
        members = ((one.points, one.normals, one.sigmas, one.independent, one.tilt_slopes) for one in each)
        return cls(owners, *map(np.concatenate, zip(*members, strict=True)))

    def only(self, chosen: np.ndarray) -> "Surfaces":
        return Surfaces(*(member[chosen] for member in vars(self).values()))

    def tilted(self, change: float) -> "Surfaces":
        return replace(self, points=self.points + change * self.tilt_slopes)


def _flat_patches(view: LocalView) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evenly spaced rays that hit something flat, with the normal there and the deviation along it."""
    rays = np.flatnonzero(view.hit)
    sight = view.origin - view.far[rays]
    ranges = np.maximum(np.linalg.norm(sight, axis=1), 1e-9)
    neighbours = np.clip(rays[:, None] + PATCH_RAYS, 0, len(view.hit) - 1)
    offsets = (view.far[neighbours] - view.far[rays, None]) @ np.array([1, 1j])
    inside = view.hit[neighbours] & (np.abs(offsets) < PATCH_RADIUS + PATCH_GROWTH * ranges[:, None])
    count = inside.sum(axis=1)
    centred = inside * (offsets - ((inside * offsets).sum(axis=1) / count)[:, None])
    # Squaring complex offsets doubles their angles, so that both ends of a line add up.
    elongation, size = (centred**2).sum(axis=1), (np.abs(centred) ** 2).sum(axis=1)
    along = np.angle(elongation) / 2
    normals = np.stack([-np.sin(along), np.cos(along)], axis=1)
    facing = (normals * sight).sum(axis=1) / ranges
    flat = (count >= 4) & (size - np.abs(elongation) < MAX_BEND**2 * (size + np.abs(elongation)))
    # The side of an obstacle hides the floor along a line of sight, which only looks like a surface.
    flat &= np.abs(facing) > 0.15

    steps = np.linalg.norm(np.diff(view.far[rays[flat]], axis=0, prepend=0), axis=1)
    travelled = np.cumsum(np.minimum(steps, SPACING))
    spacing = max(SPACING, travelled.max(initial=0) / MAX_POINTS)
    kept = np.flatnonzero(flat)[np.unique(travelled // spacing, return_index=True)[1]]
    sigmas = np.hypot(view.sigma[rays] * facing, MIN_SIGMA + 0.001 * ranges)
    return rays[kept], (normals * np.sign(facing)[:, None])[kept], sigmas[kept]
