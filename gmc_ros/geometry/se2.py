"""Rigid motion in the plane. Every function broadcasts over leading axes.

A pose is (x, y, yaw): x forward, y left, yaw counter-clockwise, in metres and radians.
A twist is the constant velocity, in the moving frame, that reaches a pose in unit time.
Yaw is left unwrapped so that paths interpolate across ±180°; call `wrap` to compare headings.
"""

import numpy as np

IDENTITY = np.eye(3)


def wrap(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def rotate(yaw: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    cos, sin, x, y = np.cos(yaw), np.sin(yaw), vectors[..., 0], vectors[..., 1]
    # This runs hundreds of times a keyframe, and np.stack would take longer than the sums.
    turned = np.empty((*(along := cos * x - sin * y).shape, 2))
    turned[..., 0], turned[..., 1] = along, sin * x + cos * y
    return turned


def apply(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return rotate(pose[..., 2], points) + pose[..., :2]


def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([apply(first, second), first[..., 2:] + second[..., 2:]], axis=-1)


def inverse(pose: np.ndarray) -> np.ndarray:
    return -np.concatenate([rotate(-pose[..., 2], pose), pose[..., 2:]], axis=-1)


def between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """`end` as seen from `start`."""
    difference = end - start
    return np.concatenate([rotate(-start[..., 2], difference), difference[..., 2:]], axis=-1)


def difference(pose: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Axis by axis, the short way round."""
    gap = pose - other
    return np.concatenate([gap[..., :2], wrap(gap[..., 2:])], axis=-1)


def _chord_ratio(yaw: np.ndarray) -> np.ndarray:
    return np.sinc(yaw / (2 * np.pi))


def exp(twist: np.ndarray) -> np.ndarray:
    yaw = twist[..., 2:]
    return np.concatenate([rotate(twist[..., 2] / 2, twist) * _chord_ratio(yaw), yaw], axis=-1)


def log(pose: np.ndarray) -> np.ndarray:
    yaw = wrap(pose[..., 2:])
    return np.concatenate([rotate(-yaw[..., 0] / 2, pose) / _chord_ratio(yaw), yaw], axis=-1)


def integrate(twists: np.ndarray) -> np.ndarray:
    """The n + 1 poses that n twists lead through, starting at the origin."""
    steps = exp(twists)
    steps[:, :2] = rotate(np.cumsum(steps[:, 2]) - steps[:, 2], steps)
    return np.concatenate([np.zeros((1, 3)), np.cumsum(steps, axis=0)])


def interpolate(stamps: np.ndarray, poses: np.ndarray, at: np.ndarray | float) -> np.ndarray:
    return np.stack([np.interp(at, stamps, column) for column in poses.T], axis=-1)


def rotation_jacobian(yaw: np.ndarray) -> np.ndarray:
    """Carries a small change of pose from a frame with this heading into that frame's parent."""
    jacobian = np.zeros((*np.shape(yaw), 3, 3))
    jacobian[..., 0, 0] = jacobian[..., 1, 1] = np.cos(yaw)
    jacobian[..., 1, 0] = np.sin(yaw)
    jacobian[..., 0, 1] = -np.sin(yaw)
    jacobian[..., 2, 2] = 1
    return jacobian


def lever_jacobian(arm: np.ndarray) -> np.ndarray:
    """How a pose rigidly held `arm` away follows a small change of pose, both in the parent's axes."""
    jacobian = np.zeros((*arm.shape[:-1], 3, 3)) + IDENTITY
    jacobian[..., 0, 2] = -arm[..., 1]
    jacobian[..., 1, 2] = arm[..., 0]
    return jacobian


def between_jacobian(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The 3x6 slopes of `between` in its two poses."""
    by_end = rotation_jacobian(-start[..., 2])
    return np.concatenate([-by_end @ lever_jacobian(end - start), by_end], axis=-1)
