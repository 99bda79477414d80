"""A laser bag as plain arrays, which is what every peer is given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.geometry.frame_tree import FrameTree
from gmc_ros.storage.bags import TRANSFORMS, open_bag
from gmc_ros.storage.messages import Message, beams_of, frame_name, odometry_pose, stamp_of, transform_matrix


@dataclass(frozen=True)
class Scans:
    """The peers track the laser itself, facing its middle beam: MRPT assumes a symmetric fan."""

    stamps: np.ndarray
    ranges: np.ndarray  # a row per scan, with NaN for no return
    angles: np.ndarray
    odometry: np.ndarray  # the laser's pose at each scan, by the wheels
    mount: np.ndarray  # the laser's pose on the base

    def base_path(self, indices: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The base's pose at every scan, from the laser's at some.

        Odometry bridges each gap from both ends, so that a peer loses little by skipping scans.
        """
        every = np.arange(len(self.stamps))
        place = np.interp(every, indices, np.arange(len(indices)))
        before, after = (
            se2.compose(poses[ends], se2.between(self.odometry[indices[ends]], self.odometry))
            for ends in (np.floor(place).astype(int), np.ceil(place).astype(int))
        )
        change = after - before
        change[:, 2] = se2.wrap(change[:, 2])
        return se2.compose(before + (place % 1)[:, None] * change, se2.inverse(self.mount))


def read_scans(path: Path) -> Scans:
    with open_bag(path, "scan") as bag:
        scan_topic, odometry_topic, base_frame = bag.topic, bag.odometry_topic, bag.base_frame
    scans, wheels, tree = {}, {}, FrameTree()
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        for connection, _, data in reader.messages():
            message: Message = reader.deserialize(data, connection.msgtype)
            if connection.msgtype.endswith(TRANSFORMS):
                for link in message.transforms:
                    if (matrix := transform_matrix(link.transform)) is not None:
                        tree.add(frame_name(link.header.frame_id), frame_name(link.child_frame_id), matrix)
            elif connection.topic == scan_topic:
                scans[stamp_of(message)] = message
            elif connection.topic == odometry_topic and (pose := odometry_pose(message)) is not None:
                wheels[stamp_of(message)] = pose
    stamps, wheel_stamps = sorted(scans), sorted(wheels)
    first = scans[stamps[0]]
    matrix = tree.mount(base_frame, frame_name(first.header.frame_id))
    if not wheels or matrix is None or matrix[2, 2] < 0.9:
        raise GmcError(f"{path}: the peers need an Odometry topic, and an upright laser in TF")
    base = np.array([wheels[stamp] for stamp in wheel_stamps])
    base[:, 2] = np.unwrap(base[:, 2])
    angles = beams_of(first)[1]
    mount = np.array([*matrix[:2, 3], np.arctan2(matrix[1, 0], matrix[0, 0]) + angles.mean()])
    return Scans(
        np.array(stamps),
        np.array([beams_of(scans[stamp])[0] for stamp in stamps]),
        angles - angles.mean(),
        se2.compose(se2.interpolate(np.array(wheel_stamps), base, np.array(stamps)), mount),
        mount,
    )
