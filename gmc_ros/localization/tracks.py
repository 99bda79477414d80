"""Corners followed over several keyframes. The floor gives each a first depth; every step refines it."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from gmc_ros.localization.parallax import ERROR, STEP, Parallax, guess_depths
from gmc_ros.perception import corners
from gmc_ros.perception.floor_edge import FloorEdge

MIN_TRACKS = 15
MIN_BASELINE = 0.08
BEST_DEPTH_SIGMA = 0.03  # relative; depths share the errors of the steps that they came from


@dataclass(frozen=True)
class Tracks:
    """As they stand in one keyframe."""

    image: np.ndarray
    camera: Camera
    pixels: np.ndarray
    depths: tuple[np.ndarray, ...]  # inverse depths, their variances, and which are on the floor

    @classmethod
    def found(cls, image: np.ndarray, camera: Camera, edge: FloorEdge, old: "Tracks | None") -> "Tracks":
        """Those followed into this keyframe, and new ones between them."""
        new = corners.find_corners(image, old.pixels if old else np.zeros((0, 2)))
        depths = guess_depths(new, camera, edge)
        if not old:
            return cls(image, camera, new, depths)
        joined = tuple(map(np.concatenate, zip(old.depths, depths, strict=True)))
        return cls(image, camera, np.concatenate([old.pixels, new]), joined)

    def follow(self, image: np.ndarray, camera: Camera, step: np.ndarray) -> "Flow":
        """`step` is the motion that odometry expects."""
        inverse_depths, _, on_floor = self.depths
        to_optical, unturn = camera.mount[:3, :3].T, se2.rotation_jacobian(-step[2])
        turn = to_optical @ unturn
        shift = to_optical @ (unturn @ (self.camera.position - [step[0], step[1], 0]) - camera.position)
        guesses = camera.pixels(self.camera.rays(*self.pixels.T) @ turn.T + inverse_depths[:, None] * shift)
        to_rays = self.camera.mount[:3, :3] @ np.linalg.inv(self.camera.matrix)
        ends = np.full_like(self.pixels, np.nan)
        for group in (on_floor, ~on_floor):
            if group.any():
                # A plane n'x = 1 about the camera: the floor, or an upright one among the obstacles.
                floor, upright = (
                    [0, 0, -1 / self.camera.position[2]],
                    [np.median(inverse_depths[group]), 0, 0],
                )
                warp = (
                    camera.matrix
                    @ (turn + np.outer(shift, floor if group is on_floor else upright))
                    @ to_rays
                )
                ends[group] = corners.follow(self.image, image, self.pixels[group], guesses[group], warp)
        kept = np.isfinite(ends[:, 0])
        precisions = corners.precisions(image, ends[kept]).reshape(-1, 4)
        pixels = np.hstack([self.pixels[kept], ends[kept], precisions])
        parallax = Parallax.of(pixels, (self.camera, camera), *(member[kept] for member in self.depths))
        return Flow(image, camera, pixels, parallax)


@dataclass(frozen=True)
class Flow:
    """The tracks of one keyframe, followed into the next."""

    image: np.ndarray
    camera: Camera
    pixels: np.ndarray  # as a keyframe keeps its flow
    parallax: Parallax

    def explained_by(self, step: np.ndarray) -> np.ndarray:
        """Which tracks went roughly where this step and their expected depths put them."""
        missed = np.linalg.norm(self.parallax.linearize(step[None])[0][..., ERROR], axis=1)
        moved = self.pixels[:, 4:].reshape(-1, 2, 2) @ (self.pixels[:, 2:4] - self.pixels[:, :2])[..., None]
        return missed < 3 + 0.5 * np.linalg.norm(moved, axis=(1, 2))

    def cost(self, step: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
        """The Hessian and the gradient in the step, which may still be `slack` metres off."""
        rows = self.parallax.whitened(*self.parallax.linearize(step[None])[:2])
        normal = self.parallax.normals(rows, 1, slack)[0] * (len(rows) >= MIN_TRACKS)
        return normal[STEP, STEP], normal[STEP, ERROR]

    def survivors(self, step: np.ndarray) -> Tracks:
        """Those that agree with the step, with what it revealed of their depths."""
        rows, by_depth, ratios = self.parallax.linearize(step[None])
        # In a turn, an error in the angle would pass for depth, and then confirm itself at the next step.
        revealing = np.hypot(step[0], step[1]) > MIN_BASELINE
        inverse_depths, variances = self.parallax.refined_depths(rows, by_depth * revealing)
        misses = np.sum(self.parallax.whitened(rows, by_depth)[..., ERROR] ** 2, axis=1)
        kept = (misses < 16) & (inverse_depths > 0) & (ratios > 0.2)
        inverse_depths, variances = inverse_depths[kept] / ratios[kept], variances[kept] / ratios[kept] ** 4
        variances = np.maximum(variances, (BEST_DEPTH_SIGMA * inverse_depths) ** 2)
        depths = inverse_depths, variances, self.parallax.on_floor[kept]
        return Tracks(self.image, self.camera, self.pixels[kept, 2:4], depths)
