"""A camera on the robot: from pixels to rays, and to points on the floor."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from gmc_ros.geometry import se2

# Columns: where an optical frame's right, down and forward point in a body frame (REP-103).
BODY_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
MAX_BLIND_RADIUS = 3.0
NO_MASK = np.zeros((1, 1), np.uint8)


def camera_mount(
    height: float, tilt: float, ahead: float = 0.0, yaw: float = 0.0, roll: float = 0.0
) -> np.ndarray:
    """The 4x4 pose of an optical frame on the robot. Tilt is positive downwards."""
    mount = np.eye(4)
    mount[:3, :3] = Rotation.from_euler("ZYX", [yaw, tilt, roll]).as_matrix() @ BODY_FROM_OPTICAL
    mount[:3, 3] = ahead, 0.0, height
    return mount


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    matrix: np.ndarray
    mount: np.ndarray  # 4x4 pose of the optical frame in the robot's frame, whose origin is on the floor
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))
    fisheye: bool = False
    mask: np.ndarray = field(default_factory=lambda: NO_MASK)  # of any size; 1 where the robot itself shows

    @classmethod
    def from_fov(cls, width: int, height: int, horizontal_fov: float, mount: np.ndarray) -> "Camera":
        focal = width / 2 / np.tan(horizontal_fov / 2)
        matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        return cls(width, height, matrix, mount)

    @property
    def position(self) -> np.ndarray:
        return self.mount[:3, 3]

    @property
    def blind_radius(self) -> float:
        """How far from the robot the floor comes into view, across the image's whole width."""
        columns = np.linspace(0, self.width - 1, 9)
        rows = self.lowest_rows(columns)
        return self.blind_radius_at(rows, self.floor_points(columns, rows, MAX_BLIND_RADIUS))

    def blind_radius_at(self, lowest_rows: np.ndarray, rim: np.ndarray) -> float:
        """The same, for whoever has put those rows on the floor already."""
        ranges = np.minimum(np.hypot(*rim.T), MAX_BLIND_RADIUS)
        # An arm may hide a whole column; the robot looks past it by turning.
        return float(ranges[lowest_rows > self.height / 2].max(initial=ranges.min()))

    def lowest_rows(self, columns: np.ndarray) -> np.ndarray:
        """Where the picture ends below: at its rim, or at the robot's own body."""
        shares = 1 - np.logical_and.accumulate(self.mask[::-1] > 0).mean(axis=0)
        return (
            self.height
            * shares[((columns + 0.5) * len(shares) / self.width).astype(int).clip(0, len(shares) - 1)]
            - 0.5
        )

    def resized(self, width: int, height: int) -> "Camera":
        x, y = width / self.width, height / self.height
        scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return replace(self, width=width, height=height, matrix=scaling @ self.matrix)

    def tilted(self, angle: float) -> "Camera":
        """The same camera, looking further down by `angle`."""
        mount = self.mount.copy()
        mount[:3, :3] = mount[:3, :3] @ cv2.Rodrigues(np.array([-angle, 0.0, 0.0]))[0]
        return replace(self, mount=mount)

    def tilt_slopes(self, points: np.ndarray) -> np.ndarray:
        """How points that it saw on the floor would move, per radian that it looked further down."""
        (x, y, z), height = self.mount[:3, 0], self.position[2]
        ahead, aside = (points - self.position[:2]).T
        rise = (y * ahead - x * aside) / height
        return np.stack(
            [y * height + z * aside + rise * ahead, rise * aside - x * height - z * ahead], axis=1
        )

    def turned(self, angle: float) -> "Camera":
        """The same camera, looking further left by `angle`."""
        mount = self.mount.copy()
        mount[:3, :3] = cv2.Rodrigues(np.array([0.0, 0.0, angle]))[0] @ mount[:3, :3]
        return replace(self, mount=mount)

    def undistorted(self, pixels: np.ndarray) -> np.ndarray:
        """Where pixels' rays cross the plane one metre along the optical axis."""
        if not (self.distortion.any() and pixels.size):
            return (pixels - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
        return undistort(pixels.reshape(-1, 1, 2), self.matrix, self.distortion).reshape(pixels.shape)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Where points in the optical frame appear."""
        plane = points[:, :2] / np.maximum(points[:, 2:], 0.05)
        if not (self.distortion.any() and points.size):
            return plane * self.matrix.diagonal()[:2] + self.matrix[:2, 2]
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        ahead = np.insert(plane, 2, 1, axis=1)[:, None]
        return project(ahead, np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0].reshape(-1, 2)

    def rays(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Directions in the robot's frame, scaled to one metre of depth."""
        pixels = np.stack(np.broadcast_arrays(columns, rows), axis=-1).astype(float)
        return self.undistorted(pixels) @ self.mount[:3, :2].T + self.mount[:3, 2]

    def seen_after(self, step: np.ndarray, earlier: "Camera") -> tuple[np.ndarray, np.ndarray]:
        """`turn @ ray + inverse_depth * shift` is an earlier ray's point, to scale, in this optical frame."""
        to_optical, unturn = self.mount[:3, :3].T, se2.rotation_jacobian(-step[2])
        shift = unturn @ (earlier.position - [step[0], step[1], 0]) - self.position
        return to_optical @ unturn, to_optical @ shift

    def floor_pixels(self, points: np.ndarray) -> np.ndarray:
        """Where points on the floor appear; far outside the image for those that are out of sight."""
        optical = (np.insert(points, 2, 0, axis=1) - self.position) @ self.mount[:3, :3]
        # Beyond the image's corners, a lens's polynomial can fold points back into view.
        widest = np.abs(self.undistorted(np.array([[0.0, 0.0], [self.width, self.height]]))).max(axis=0)
        in_view = np.all(np.abs(optical[:, :2]) < 1.2 * widest * optical[:, 2:], axis=1, keepdims=True)
        return np.where(in_view, self.pixels(optical), -1e4)

    def floor_points(self, columns: np.ndarray, rows: np.ndarray, horizon: float = 1e3) -> np.ndarray:
        """Where pixels meet the floor. Rays that miss it, or meet it further away, stop at `horizon`."""
        rays = self.rays(columns, rows)
        descent = np.maximum(-rays[..., 2], np.hypot(rays[..., 0], rays[..., 1]) * self.position[2] / horizon)
        return self.position[:2] + rays[..., :2] * (self.position[2] / descent)[..., None]
