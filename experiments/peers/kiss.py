"""KISS-ICP seeded with odometry: kiss.py SCANS.npz POSES.txt

Runs in the peers' interpreter, so it imports nothing of ours. Writes rows of scan index, x, y and yaw.
"""

import sys

import numpy as np
from kiss_icp.config import KISSConfig
from kiss_icp.kiss_icp import KissICP

MAX_RANGE = 12.0  # also the local map's radius: a larger one keeps drifted walls from earlier laps
VOXEL = 0.3  # matches are sought in adjacent voxels only, so small ones cannot undo the odometry's error
THRESHOLD = 0.15
MIN_DISTANCE, MIN_TURN = 0.1, 0.1  # metres and radians between the scans used


def _matrix(x: float, y: float, yaw: float) -> np.ndarray:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]])


def track(ranges: np.ndarray, angles: np.ndarray, odometry: np.ndarray) -> np.ndarray:
    config = KISSConfig()
    config.data.max_range, config.data.deskew = MAX_RANGE, False
    config.mapping.voxel_size = VOXEL
    config.adaptive_threshold.fixed_threshold = THRESHOLD
    config.registration.max_num_threads = 1  # a few hundred points are not worth sharing out
    icp, rows, last = KissICP(config), [], odometry[0]
    beams = np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    for index, (scan, pose) in enumerate(zip(ranges, odometry, strict=True)):
        if index and np.hypot(*(pose - last)[:2]) < MIN_DISTANCE and abs(pose[2] - last[2]) < MIN_TURN:
            continue
        # KISS-ICP takes no odometry: it expects its last motion to repeat, so that is replaced.
        icp.last_delta, last = np.linalg.inv(_matrix(*last)) @ _matrix(*pose), pose
        icp.register_frame((scan[:, None] * beams)[np.isfinite(scan)], np.empty(0))
        found = icp.last_pose
        rows.append([index, *found[:2, 3], np.arctan2(found[1, 0], found[0, 0])])
    return np.array(rows)


if __name__ == "__main__":
    np.savetxt(sys.argv[2], track(**np.load(sys.argv[1])))
