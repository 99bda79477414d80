"""Corners followed over several keyframes. The floor gives each a first depth; every step refines it."""

from dataclasses import dataclass, replace

import numpy as np

from gmc_ros.geometry.camera import Camera
from gmc_ros.localization.parallax import ERROR, OBSTACLE_SIGMA, STEP, Parallax, guess_depths
from gmc_ros.perception import corners
from gmc_ros.perception.body_mask import hidden
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.range_fan import OBSTACLE_HEIGHTS

MIN_TRACKS = 15
MAX_MISS = 16  # squared standard deviations
MIN_BASELINE = 0.08
BEST_DEPTH_SIGMA = 0.03  # relative; depths share the errors of the steps that they came from
MIN_LIFT = 1.12  # times nearer than the floor
MIN_SIGHTINGS, MAX_POINT_SIGMA, NEIGHBOURHOOD = 2, 0.07, 0.2  # of corners that are mapped; the last in metres


@dataclass(frozen=True)
class Tracks:
    """As they stand in one keyframe."""

    image: np.ndarray
    camera: Camera
    pixels: np.ndarray
    depths: tuple[np.ndarray, ...]  # inverse depths, their variances, and which are on the floor
    sightings: np.ndarray  # how many steps have revealed each depth, and agreed on it

    @classmethod
    def found(cls, image: np.ndarray, camera: Camera, edge: FloorEdge, old: "Tracks | None") -> "Tracks":
        """Those followed into this keyframe, and new ones between them."""
        new = corners.find_corners(
            image, old.pixels if old else np.zeros((0, 2)), hidden(camera, image.shape)
        )
        depths = guess_depths(new, camera, edge)
        if not old:
            return cls(image, camera, new, depths, np.zeros(len(new)))
        joined = tuple(map(np.concatenate, zip(old.depths, depths, strict=True)))
        sightings = np.pad(old.sightings, (0, len(new)))
        return cls(image, camera, np.concatenate([old.pixels, new]), joined, sightings)

    def obstacles(self) -> np.ndarray:
        """Where, in the robot's frame, triangulated corners stand in its way."""
        inverse_depths, variances, on_floor = self.depths
        points = self.camera.position + self.camera.rays(*self.pixels.T) / inverse_depths[:, None]
        sigmas = np.sqrt(variances) / inverse_depths**2
        lowest = OBSTACLE_HEIGHTS[0] + 3 * sigmas * inverse_depths * self.camera.position[2]
        sure = ~on_floor & (self.sightings >= MIN_SIGHTINGS) & (sigmas < MAX_POINT_SIGMA)
        points = points[sure & (points[:, 2] > lowest) & (points[:, 2] < OBSTACLE_HEIGHTS[1]), :2]
        # Where one outline crosses another there is a corner with a false depth, but it has no neighbours.
        return points[np.sum(np.linalg.norm(points[:, None] - points, axis=2) < NEIGHBOURHOOD, axis=1) > 2]

    def follow(self, image: np.ndarray, camera: Camera, step: np.ndarray) -> "Flow":
        """`step` is the motion that odometry expects."""
        inverse_depths, _, on_floor = self.depths
        turn, shift = camera.seen_after(step, self.camera)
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
        return Flow(image, camera, pixels, parallax, self.sightings[kept])


@dataclass(frozen=True)
class Flow:
    """The tracks of one keyframe, followed into the next."""

    image: np.ndarray
    camera: Camera
    pixels: np.ndarray  # as a keyframe keeps its flow
    parallax: Parallax
    sightings: np.ndarray

    def explained_by(self, step: np.ndarray) -> np.ndarray:
        """Which tracks went roughly where this step and their expected depths put them."""
        missed = np.linalg.norm(self.parallax.linearize(step[None])[0][..., ERROR], axis=1)
        moved = self.pixels[:, 4:].reshape(-1, 2, 2) @ (self.pixels[:, 2:4] - self.pixels[:, :2])[..., None]
        return missed < 3 + 0.5 * np.linalg.norm(moved, axis=(1, 2))

    def agreeing(self, step: np.ndarray) -> np.ndarray:
        """Which tracks went just where this step puts them, at some likely depth."""
        return _agree(self.parallax, *self.parallax.linearize(step[None])[:2])

    def cost(self, step: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
        """The Hessian and the gradient in the step, which may still be `slack` metres off."""
        rows = self.parallax.whitened(*self.parallax.linearize(step[None])[:2])
        normal = self.parallax.normals(rows, 1, slack)[0] * (len(rows) >= MIN_TRACKS)
        return normal[STEP, STEP], normal[STEP, ERROR]

    def survivors(self, step: np.ndarray) -> Tracks:
        """Those that agree with the step, with what it revealed of their depths."""
        # In a turn, an error in the angle would pass for depth, and then confirm itself at the next step.
        revealing = np.hypot(step[0], step[1]) > MIN_BASELINE
        parallax = self._lifted(step) if revealing else self.parallax
        rows, by_depth, ratios = parallax.linearize(step[None])
        inverse_depths, variances = parallax.refined_depths(rows, by_depth * revealing)
        kept = _agree(parallax, rows, by_depth) & (inverse_depths > 0) & (ratios > 0.2)
        inverse_depths, variances = inverse_depths[kept] / ratios[kept], variances[kept] / ratios[kept] ** 4
        variances = np.maximum(variances, (BEST_DEPTH_SIGMA * inverse_depths) ** 2)
        depths = inverse_depths, variances, parallax.on_floor[kept]
        sightings = (self.sightings * (parallax.on_floor == self.parallax.on_floor) + revealing)[kept]
        return Tracks(self.image, self.camera, self.pixels[kept, 2:4], depths, sightings)

    def _lifted(self, step: np.ndarray) -> Parallax:
        """Takes the corners off the floor that moved as only something much nearer can."""
        parallax = self.parallax
        guessed = parallax.inverse_depths
        free = replace(parallax, variances=guessed**2)
        found, variances = free.refined_depths(*free.linearize(step[None])[:2])
        lifted = parallax.on_floor & (found - 3 * np.sqrt(variances) > MIN_LIFT * guessed)
        return replace(
            parallax,
            inverse_depths=np.where(lifted, found, guessed),
            variances=np.where(lifted, (OBSTACLE_SIGMA * found) ** 2, parallax.variances),
            on_floor=parallax.on_floor & ~lifted,
        )


def _agree(parallax: Parallax, rows: np.ndarray, by_depth: np.ndarray) -> np.ndarray:
    return np.sum(parallax.whitened(rows, by_depth)[..., ERROR] ** 2, axis=1) < MAX_MISS
