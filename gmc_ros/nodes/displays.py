"""What the mapper publishes only to be looked at. Each is sent only while someone listens."""

from collections.abc import Callable
from functools import partial

import numpy as np
from nav_msgs.msg import GridCells, OccupancyGrid, Path
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from gmc_ros.geometry import se2
from gmc_ros.mapping.trip_legs import LEGS, TripLegs
from gmc_ros.nodes import conversions
from gmc_ros.nodes.base import BaseNode, latched
from gmc_ros.perception.overlay import keyframe_overlay
from gmc_ros.pipeline import Pipeline
from gmc_ros.storage.messages import Message

PERIOD = 1.0
MAX_PATH_POSES = 500


class Displays:
    def __init__(self, node: BaseNode, pipeline: Pipeline, on_map: Callable[[float], Header]) -> None:
        self._pipeline, self._on_map = pipeline, on_map
        self._overlay = node.create_publisher(Image, "overlay", 1)
        self._legs: TripLegs | None = None
        self._phase = "idle"
        self._makers: list[tuple[Publisher, Callable[[Header], Message]]] = [
            (node.create_publisher(Path, "path", latched()), partial(self._path, False)),
            (node.create_publisher(Path, "raw_path", latched()), partial(self._path, True)),
            (node.create_publisher(OccupancyGrid, "map_probability", 1), self._probabilities),
            *((node.create_publisher(GridCells, f"trip/{leg}", 1), partial(self._leg, leg)) for leg in LEGS),
        ]
        # In turn, so that no frame waits for them all.
        node.every(PERIOD / len(self._makers), self._publish_next)

    def on_view(self, at_base: Header, phase: str) -> None:
        pipeline = self._pipeline
        if phase == "outward" != self._phase:
            count = len(pipeline.record.keyframes)
            self._legs = TripLegs(count - 1, pipeline.fix.place(pipeline.localizer.latest.motion))
        if self._legs and phase in (*LEGS, "turning"):
            self._legs.extend(pipeline.record, pipeline.calibration, phase)
        self._phase = phase
        if pipeline.seen and pipeline.seen.jpeg and self._overlay.get_subscription_count():
            self._overlay.publish(conversions.image_message(at_base, keyframe_overlay(pipeline.seen)))

    def _publish_next(self) -> None:
        self._makers.append(due := self._makers.pop(0))
        publisher, make = due
        pipeline = self._pipeline
        if publisher.get_subscription_count() and len(pipeline.fix.keyframe_poses) and not pipeline.is_lost:
            publisher.publish(make(self._on_map(pipeline.view_stamp)))

    def _path(self, is_raw: bool, head: Header) -> Path:
        record, poses = self._pipeline.record, self._pipeline.fix.keyframe_poses
        stride = len(poses) // MAX_PATH_POSES + 1
        kept = [0, *range((len(poses) - 1) % stride or stride, len(poses), stride)]
        stamps, poses = [record.keyframes[index].stamp for index in kept], poses[kept]
        if is_raw:
            odometry = np.array(list(map(record.pose_at, stamps)))
            poses = se2.compose(poses[0], se2.between(odometry[0], odometry))
        return conversions.path_message(list(map(self._on_map, stamps)), list(poses))

    def _probabilities(self, head: Header) -> OccupancyGrid:
        return conversions.grid_message(head, self._pipeline.grid.probabilities())

    def _leg(self, leg: str, head: Header) -> GridCells:
        return conversions.cells_message(head, self._legs.obstacles(leg) if self._legs else np.zeros((0, 2)))
