"""A Kalman filter over the robot's pose, some of its past keyframe poses, and what biases remain."""

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.localization.head import LocalizationHead, motion_features

# The state: what the head's weights are still off by, the sensor's biases, then poses.
WEIGHTS, BIASES, POSE = slice(0, 9), slice(9, 12), slice(12, 15)
MOVING = slice(0, POSE.stop)
TRACK_SCALE_SIGMAS = np.array([0.008, 0.0015])  # in distance and turns: from rugs, reflections and the lens
# The network places all edges a little high or low, by light and by room. That would pass for a wrong scale.
EDGE, EDGE_SIGMA, EDGE_DRIFT = BIASES.stop - 1, 0.004, 0.001  # radians, and the same per root metre
CAUTION = 2.5  # views of one place share errors that the filter takes for independent
BIAS_DRIFT = 1e-4  # per root metre or radian: floors and loads change


class PoseFilter:
    def __init__(self, weight_covariance: np.ndarray) -> None:
        self.state = np.zeros(POSE.stop)
        self.covariance = np.zeros((POSE.stop, POSE.stop))
        self.covariance[BIASES, BIASES] = np.diag(np.append(TRACK_SCALE_SIGMAS, 0) ** 2)
        self.forget_biases(weight_covariance)

    @property
    def poses(self) -> np.ndarray:
        """The robot's, then the kept keyframes', oldest first."""
        return self.state[POSE.start :].reshape(-1, 3)

    def forget_biases(self, weight_covariance: np.ndarray) -> None:
        """Those that a new calibration replaces: the edges' too, as it may bring a tilt or a network."""
        old = np.r_[WEIGHTS, EDGE]
        self.state[old] = self.covariance[old] = self.covariance[:, old] = 0
        self.covariance[WEIGHTS, WEIGHTS], self.covariance[EDGE, EDGE] = weight_covariance, EDGE_SIGMA**2

    def predict(self, twists: np.ndarray, head: LocalizationHead) -> tuple[np.ndarray, np.ndarray]:
        """The pose after more odometry, and its covariance. The filter stays as it is."""
        pose, transition, noise = self.motion(twists, head)
        return pose, transition @ self.covariance[MOVING, MOVING] @ transition.T + noise

    def advance(self, twists: np.ndarray, head: LocalizationHead) -> None:
        self.state[POSE], transition, noise = self.motion(twists, head)
        self.covariance[POSE] = transition @ self.covariance[MOVING]
        self.covariance[:, POSE] = self.covariance[:, MOVING] @ transition.T
        self.covariance[POSE, POSE] += noise
        self.covariance[WEIGHTS, WEIGHTS] += BIAS_DRIFT**2 * np.abs(twists).sum() * np.eye(9)
        self.covariance[EDGE, EDGE] += EDGE_DRIFT**2 * np.abs(twists).sum()

    def doubt_pose(self, sigmas: np.ndarray) -> None:
        self.covariance[POSE, POSE] += np.diag(sigmas**2)

    def relative_sigmas(self) -> np.ndarray:
        """For each kept keyframe: how many metres a point near the robot may be off, as seen from there."""
        poses, count = self.poses, len(self.poses)
        blocks = self.covariance[POSE.start :, POSE.start :].reshape(count, 3, count, 3)
        kept, lever = np.arange(1, count), se2.lever_jacobian(poses[0] - poses[1:])
        relative = blocks[0, :, 0] + lever @ (
            blocks[kept, :, kept] @ lever.swapaxes(1, 2) - 2 * blocks[kept, :, 0]
        )
        return np.sqrt(np.maximum(np.einsum("kii,i->k", relative, [1, 1, 3**2]), 0))

    def seen_from(self, index: int) -> Link:
        """The robot's pose, relative to a kept one."""
        entries, ends = self.entries(np.array([index, 0])), (self.poses[index], self.poses[0])
        slopes = se2.between_jacobian(*ends)
        return Link(
            se2.between(*ends), CAUTION * slopes @ self.covariance[np.ix_(entries, entries)] @ slopes.T
        )

    def keep_pose(self) -> None:
        self._select(np.r_[: len(self.state), POSE])

    def drop_pose(self, index: int) -> None:
        self._select(np.delete(np.arange(len(self.state)), self.entries(np.array([index]))))

    def entries(self, poses: np.ndarray) -> np.ndarray:
        return (POSE.start + 3 * poses[:, None] + np.arange(3)).ravel()

    def change(self, entries: np.ndarray, hessian: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """How those entries would move under the cost x'Hx/2 - pull'x of their change x."""
        prior = self.covariance[np.ix_(entries, entries)]
        return prior @ np.linalg.solve(np.eye(len(entries)) + hessian @ prior, pull)

    def update(self, entries: np.ndarray, hessian: np.ndarray, pull: np.ndarray) -> None:
        shared = self.covariance[entries]
        gain = np.linalg.solve(np.eye(len(entries)) + shared[:, entries] @ hessian, shared).T
        self.state += gain @ pull
        self.covariance -= gain @ hessian @ shared
        self.covariance = (self.covariance + self.covariance.T) / 2

    def _select(self, entries: np.ndarray) -> None:
        self.state, self.covariance = self.state[entries], self.covariance.take(entries, 0).take(entries, 1)

    def motion(self, twists: np.ndarray, head: LocalizationHead) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The new pose, its slopes in the present state, and the wheels' random error in it."""
        features = motion_features(twists)
        corrected = head.correct(twists) + features @ self.state[WEIGHTS].reshape(3, 3).T
        path = se2.compose(self.state[POSE], se2.integrate(corrected))
        middles = (path[:-1] + path[1:]) / 2
        effects = se2.lever_jacobian(path[-1] - middles) @ se2.rotation_jacobian(middles[:, 2])
        transition = np.zeros((3, POSE.stop))
        transition[:, WEIGHTS] = np.einsum("kij,kl->ijl", effects, features).reshape(3, 9)
        transition[:, POSE] = se2.lever_jacobian(path[-1] - path[0])
        return path[-1], transition, np.einsum("kij,kj,klj->il", effects, head.variances(twists), effects)
