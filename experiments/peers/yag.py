"""yag-slam with loop closing: yag.py SCANS.npz POSES.txt

Runs in the peers' interpreter, so it imports nothing of ours. Writes rows of scan index, x, y and yaw.
"""

import sys

import numpy as np
from yag_slam.graph_slam import GraphSlam
from yag_slam.models import LocalizedRangeScan
from yag_slam.scan_matching import Scan2DMatcherCpp

MIN_DISTANCE, MIN_TURN = 0.3, 0.3  # metres and radians between keyframes
MAX_RANGE, NO_RETURN = 20.0, 80.0
MIN_CHAIN = 7  # consecutive old keyframes to close a loop against


def track(ranges: np.ndarray, angles: np.ndarray, odometry: np.ndarray) -> np.ndarray:
    slam = GraphSlam(
        Scan2DMatcherCpp({"range_threshold": MAX_RANGE}),
        Scan2DMatcherCpp({"range_threshold": MAX_RANGE}, loop=True),
        loop_search_min_chain_size=MIN_CHAIN,
        verbose=True,  # without it, 0.3.0 accepts a closure however poor its fine match
    )
    laser = angles[0], angles[-1], angles[1] - angles[0], 0.0, NO_RETURN, MAX_RANGE
    indices, last = [], odometry[0]
    for index, (scan, pose) in enumerate(zip(ranges, odometry, strict=True)):
        if index and np.hypot(*(pose - last)[:2]) < MIN_DISTANCE and abs(pose[2] - last[2]) < MIN_TURN:
            continue
        slam.process_scan(LocalizedRangeScan(np.nan_to_num(scan, nan=NO_RETURN), *laser, *pose))
        indices.append(index)
        last = pose
    slam.run_opt()
    poses = [vertex.obj.corrected_pose for vertex in slam.graph.vertices]
    return np.column_stack([indices, [(pose.x, pose.y, pose.euler[-1]) for pose in poses]])


if __name__ == "__main__":
    np.savetxt(sys.argv[2], track(**np.load(sys.argv[1])))
