from dataclasses import dataclass, field, replace

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from gmc_ros.localization.head import LinearHead, LocalizationHead
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.surfaces import Surfaces
from gmc_ros.perception.view import LocalView
from gmc_ros.perception.vision import Vision
from gmc_ros.record import Keyframe, Record

# Places among the parameters. The first nine are the linear head's weights, row by row.
CRAB, TILT, TIME_OFFSET, YAW = 3, 9, 10, 11
# How far robots are expected to be off before they are calibrated.
PRIOR_SIGMAS = np.array([0.05, 0.1, 0.1, 0.03, 0.2, 0.2, 0.1, 0.1, 0.1, 0.03, 0.1, 0.02])
SAME_MOUNT = np.radians(0.3)


@dataclass(frozen=True)
class Calibration:
    """All that adaptation learns about a robot. The default changes nothing."""

    head: LocalizationHead = field(default_factory=LinearHead)
    tilt: float = 0.0  # radians by which the camera looks further down than TF says
    time_offset: float = 0.0  # seconds to add to the sensor's stamps to put them on the odometry's clock
    yaw: float = 0.0  # radians by which the sensor looks further left than TF says
    covariance: np.ndarray = field(default_factory=lambda: np.diag(PRIOR_SIGMAS**2))  # of the parameters
    vision: Vision | None = None  # adapted to this camera and place; else the shipped one serves

    @classmethod
    def from_parameters(cls, parameters: np.ndarray, noise: np.ndarray) -> "Calibration":
        head = LinearHead()
        head.restore({"weight": parameters[:TILT].astype(float), "noise": noise})
        return cls(head, *parameters[TILT:].tolist())

    @property
    def parameters(self) -> np.ndarray:
        return np.append(self.head.weight, [self.tilt, self.time_offset, self.yaw])

    @property
    def noise(self) -> np.ndarray:
        return self.head.noise

    def remounts(self, other: "Calibration") -> bool:
        """Whether views projected with the other one are out of date."""
        return max(abs(self.tilt - other.tilt), abs(self.yaw - other.yaw)) > SAME_MOUNT

    def view(self, keyframe: Keyframe) -> LocalView:
        return keyframe.observation.view(self.tilt).turned(self.yaw)

    def surfaces(self, keyframe: Keyframe, view: LocalView) -> Surfaces:
        edge = keyframe.observation
        return Surfaces.of(view, self.camera(edge.camera) if isinstance(edge, FloorEdge) else None)

    def camera(self, reported: Camera) -> Camera:
        return reported.tilted(self.tilt).turned(self.yaw)

    def mounted(self, keyframe: Keyframe) -> Keyframe:
        """With the mount's correction built in."""
        edge = keyframe.observation
        if isinstance(edge, FloorEdge):
            return replace(keyframe, observation=replace(edge, camera=self.camera(edge.camera)))
        return replace(keyframe, observation=edge.turned(self.yaw))  # type: ignore[arg-type]

    def path(self, record: Record) -> np.ndarray:
        """Odometry through the head alone: a pose for each message, starting at the origin."""
        path = se2.integrate(self.head.correct(record.twists()))
        if isinstance(self.head, LinearHead) or len(record.keyframes) < 2:
            return path
        poses = self.keyframe_poses(record, path)
        steps = se2.between(poses[:-1], poses[1:])
        steps += self.head.residuals(steps, [self.view(keyframe) for keyframe in record.keyframes])
        return self.pin(record, path, se2.compose(poses[0], se2.integrate(se2.log(steps))))

    def keyframe_poses(self, record: Record, path: np.ndarray) -> np.ndarray:
        return se2.interpolate(np.array(record.stamps), path, record.keyframe_stamps + self.time_offset)

    def pin(self, record: Record, path: np.ndarray, keyframe_poses: np.ndarray) -> np.ndarray:
        """Bends a path through better keyframe poses, where it moves most: so jumps and slips vanish."""
        stamps, pins = np.array(record.stamps), record.keyframe_stamps + self.time_offset
        travel = np.cumsum(np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1) + 1e-9)
        place = np.interp(travel, np.interp(pins, stamps, travel), np.arange(len(pins)))
        shifts = se2.compose(keyframe_poses, se2.inverse(self.keyframe_poses(record, path)))
        before, after = (se2.compose(shifts[side(place).astype(int)], path) for side in (np.floor, np.ceil))
        return before + (place % 1)[:, None] * (after - before)
