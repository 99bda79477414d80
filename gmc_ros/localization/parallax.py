"""What pairs of pixels, each the same corner in two keyframes, say about the step between those.

Tracking uses it for one step and adaptation for many, so every array has a row for each corner.
"""

from dataclasses import dataclass, fields

import numpy as np

from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.floor_edge import FloorEdge

# Relative deviations of inverse depth.
FLOOR_SIGMA, OBSTACLE_SIGMA = 0.02, 0.3
STEEP = 0.5  # metres that a ray falls in a metre of depth
MIN_INVERSE_DEPTH = 0.1
TOLERANCE = 5.0  # squared standard deviations at which a corner counts a quarter
SIGMAS_PER_METRE = 300  # by which an error in the step typically moves a corner
BESIDE = np.array([-6, -3, 0, 3, 6])  # columns
EDGE_MARGIN = 3  # rows
NEXT, LAST = np.array([[1, 2, 0], [2, 0, 1]])  # axes
# Errors that a step's corners share: the body's pitch and roll, then the floor's and the obstacles'
# depths, in standard deviations.
SHARED_SIGMAS = np.array([0.0012, 0.0012, 0.5, 1.5])
# Columns of the weighted rows, and of the normal matrices, which leave out the shared errors.
STEP, BY_TILT, ERROR, SHARED = slice(0, 3), 3, 4, slice(5, 9)


def guess_depths(
    pixels: np.ndarray, camera: Camera, edge: FloorEdge
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inverse depths, their variances, and which pixels are on the floor."""
    # A corner beside an obstacle's side usually belongs to that obstacle.
    edge_rows = edge.rows_at(pixels[:, :1] + BESIDE).max(axis=1)
    on_floor = pixels[:, 1] > edge_rows + EDGE_MARGIN
    # A corner above the floor's edge is on that obstacle, or on something behind it.
    descent = -camera.rays(pixels[:, 0], np.where(on_floor, pixels[:, 1], edge_rows))[:, 2]
    inverse_depths = np.maximum(descent / camera.position[2], MIN_INVERSE_DEPTH)
    # Seen at a grazing angle, a floor shows more of what it reflects, which lies further off.
    floor_sigmas = FLOOR_SIGMA * np.clip(STEEP / np.maximum(descent, 1e-3), 1, 2.5) ** 2
    sigmas = np.where(on_floor, floor_sigmas, OBSTACLE_SIGMA) * inverse_depths + 0.002
    # With no floor in sight, the obstacle may be at any distance up to the blind radius.
    too_near = edge_rows > camera.height - 2 * EDGE_MARGIN
    inverse_depths[too_near] *= 1.7
    sigmas[too_near] *= 5
    return inverse_depths, sigmas**2, on_floor


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of rows; np.cross takes five times as long on a hundred."""
    return first[:, NEXT] * second[:, LAST] - first[:, LAST] * second[:, NEXT]


@dataclass(frozen=True)
class Parallax:
    step: np.ndarray  # which step each corner belongs to, in order
    rays: np.ndarray  # in the earlier robot frame, one metre deep
    sights: np.ndarray  # (n, 3, 3): the later ray's two normals, in standard deviations, and the axis
    mounts: np.ndarray  # (n, 2, 3, 4): the earlier and the later camera
    inverse_depths: np.ndarray
    variances: np.ndarray
    on_floor: np.ndarray

    @classmethod
    def of(
        cls, flow: np.ndarray, cameras: tuple[Camera, Camera], *depths: np.ndarray, step: int = 0
    ) -> "Parallax":
        """`flow` is as a keyframe keeps it, and `depths` as `guess_depths` gives it."""
        before, after = cameras
        plane, axes = after.undistorted(flow[:, 2:4]), after.mount[:3, :3].T
        normals = after.matrix[0, 0] * flow[:, 4:].reshape(-1, 2, 2) @ (axes[:2] - plane[..., None] * axes[2])
        sights = np.concatenate([normals, np.broadcast_to(axes[2], (len(flow), 1, 3))], axis=1)
        mounts = np.broadcast_to([before.mount[:3], after.mount[:3]], (len(flow), 2, 3, 4))
        return cls(np.full(len(flow), step), before.rays(*flow[:, :2].T), sights, mounts, *depths)

    @classmethod
    def join(cls, each: list["Parallax"]) -> "Parallax":
        return cls(*(np.concatenate([getattr(one, field.name) for one in each]) for field in fields(cls)))

    def linearize(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scaled errors with their slopes (n, 2, 9); their slopes in inverse depth; and depth ratios."""
        x, y, yaw = steps[self.step].T
        cos, sin, depths = np.cos(yaw), np.sin(yaw), self.inverse_depths[:, None]

        def unturned(vectors: np.ndarray) -> np.ndarray:
            a, b, c = vectors.T
            return np.stack([cos * a + sin * b, cos * b - sin * a, c], axis=1)

        (right, _, _, start), (later_right, _, later_axis, end) = self.mounts.transpose(1, 3, 0, 2)
        baseline = unturned(start - np.stack([x, y, 0 * x], axis=1)) - end
        seen = unturned(self.rays) + depths * baseline
        arm, nothing = seen + depths * end, np.zeros_like(x)
        lowered = _cross(self.rays, right)
        pitched = _cross(later_right, seen)
        # A floor corner comes nearer as its ray is lowered.
        nearer = self.on_floor * -lowered[:, 2] / start[:, 2]
        sigmas = np.sqrt(self.variances)
        changes = [
            depths * np.stack([-cos, sin, nothing], axis=1),
            depths * np.stack([-sin, -cos, nothing], axis=1),
            np.stack([arm[:, 1], -arm[:, 0], nothing], axis=1),
            unturned(lowered) + nearer[:, None] * baseline + pitched,
            seen,
            pitched,
            _cross(later_axis, seen),
            baseline * (sigmas * self.on_floor)[:, None],
            baseline * (sigmas * ~self.on_floor)[:, None],
            baseline,
        ]
        projected = self.sights @ np.stack(changes, axis=2)
        ratios = projected[:, 2, ERROR]
        rows = projected[:, :2] / np.maximum(ratios, 0.05)[:, None, None]
        return rows[..., :-1], rows[..., -1], ratios

    def whitened(self, rows: np.ndarray, by_depth: np.ndarray) -> np.ndarray:
        """Allows for unknown depth: along the line on which depth moves a corner, errors count less."""
        length = np.linalg.norm(by_depth, axis=1) + 1e-12
        along = by_depth / length[:, None]
        shrink = 1 - 1 / np.sqrt(1 + length**2 * self.variances)
        return rows - (shrink[:, None] * along)[..., None] * (along[:, None] @ rows)

    def refined_depths(self, rows: np.ndarray, by_depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variances = 1 / (1 / self.variances + np.sum(by_depth**2, axis=1))
        pull = np.sum(by_depth * rows[..., ERROR], axis=1)
        return self.inverse_depths - variances * pull, variances

    def normals(self, rows: np.ndarray, count: int, slack: float) -> np.ndarray:
        """For each of `count` steps, the 5x5 normal matrix of whitened rows; it may be `slack` metres off."""
        tolerance = TOLERANCE + (SIGMAS_PER_METRE * slack) ** 2
        place = np.arange(len(rows)) - np.searchsorted(self.step, self.step)
        padded = np.zeros((count, place.max(initial=0) + 1, 2, SHARED.stop))
        padded[self.step, place] = rows
        shared = np.zeros((count, 1, len(SHARED_SIGMAS), 1))
        # Outliers are judged again after the shared errors are taken out, as a bump moves every corner.
        for widen in (30, 1):
            misses = np.sum((padded[..., ERROR] + (padded[..., SHARED] @ shared)[..., 0]) ** 2, axis=-1)
            weighted = (padded / (1 + misses / (widen * tolerance))[..., None, None]).reshape(
                count, -1, SHARED.stop
            )
            normal = weighted.swapaxes(1, 2) @ weighted
            response = np.linalg.solve(
                normal[:, SHARED, SHARED] + np.diag(SHARED_SIGMAS**-2), normal[:, SHARED, :5]
            )
            shared = -response[:, None, :, ERROR, None]
        return normal[:, :5, :5] - normal[:, :5, SHARED] @ response
