"""Short runs of keyframes as the network sees them. Within one, calibrated odometry hardly drifts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmc_ros.adaptation.fit import cut
from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from gmc_ros.localization.calibration import Calibration
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.sensing import decompress
from gmc_ros.perception.view import LocalView
from gmc_ros.perception.vision import HEIGHT, WIDTH, shrink
from gmc_ros.record import Record

CLIP_KEYFRAMES = 45
MAX_CLIPS = 24


@dataclass(frozen=True)
class Clip:
    images: np.ndarray
    cameras: list[Camera]  # at the images' size
    poses: np.ndarray  # in the frame of the first
    ranges: list[tuple[np.ndarray, LocalView]]  # a depth camera's or a laser's views, with their poses

    @classmethod
    def of(cls, record: Record, calibration: Calibration) -> "Clip":
        path = calibration.path(record)
        poses = calibration.keyframe_poses(record, path)
        edges = [k.observation for k in record.keyframes if isinstance(k.observation, FloorEdge)]
        ranges = [
            (
                se2.between(poses[0], se2.interpolate(np.array(record.stamps), path, k.stamp)),
                k.observation.view(),
            )
            for k in record.ranges
        ]
        return cls(
            np.array([shrink(decompress(keyframe.jpeg)) for keyframe in record.keyframes]),
            [calibration.camera(edge.camera).resized(WIDTH, HEIGHT) for edge in edges],
            se2.between(poses[0], poses),
            ranges,
        )

    def views(self, floors: np.ndarray) -> list[LocalView]:
        """`floors` has the probability of floor in each image."""
        return [FloorEdge.from_probability(*each).view() for each in zip(floors, self.cameras, strict=True)]


def cut_clips(records: Sequence[Record]) -> list[Record]:
    """The latest, oldest first; none unless the sensor is an RGB camera."""
    clips = [
        section.section(part[0], part[-1])
        for section in cut(records)
        if section.keyframes[0].jpeg
        for part in np.array_split(section.keyframe_stamps, -(-len(section.keyframes) // CLIP_KEYFRAMES))
    ]
    return clips[-MAX_CLIPS:]
