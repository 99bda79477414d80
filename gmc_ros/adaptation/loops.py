"""What closed loops say about the head. No error of vision builds up along them, as it does step by step."""

import numpy as np

from gmc_ros.adaptation.stretch import SOLVED, Cost
from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.localization.calibration import TILT, Calibration
from gmc_ros.localization.filter import WEIGHTS, PoseFilter
from gmc_ros.record import Loop, Record

SHARE = 0.5  # the stretches have counted the wheels' random error on this way already
MOUNT_SIGMA = 0.03  # per metre between the two views, which were matched before the mount was calibrated
MAX_SURPRISE = 16.0


def loop_cost(record: Record, loop: Loop, fitted: Calibration) -> Cost:
    """Of changing the fitted calibration; nothing if the wheels cannot have driven such a loop."""
    twists = record.twists_between(loop.start + fitted.time_offset, loop.end + fitted.time_offset)[0]
    motion, transition, noise = PoseFilter(np.zeros((TILT, TILT))).motion(twists, fitted.head)
    noise += np.diag([1, 1, 0]) * (MOUNT_SIGMA * np.hypot(*loop.link.motion[:2])) ** 2
    slopes = np.pad(transition[:, WEIGHTS], ((0, 0), (0, SOLVED - TILT)))
    is_likely = loop.link.surprise(Link(motion, noise)) < MAX_SURPRISE
    weighted = is_likely * SHARE * slopes.T @ np.linalg.inv(noise + loop.link.covariance)
    return Cost(weighted @ slopes, weighted @ se2.difference(motion, loop.link.motion))
