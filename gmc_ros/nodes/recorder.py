"""The recorder node: keeps what RViz shows in one MCAP file, which Foxglove opens."""

import shutil
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore
from rosidl_runtime_py.utilities import get_message

from gmc_ros.errors import GmcError
from gmc_ros.nodes.base import BaseNode, QuickExecutor, latched, sensor_qos
from gmc_ros.storage.files import require_room

RESERVE = 1e9  # bytes that are left free, for the map that is saved beside it
RECORDING = "recording.mcap"
LATCHED = {"map": "nav_msgs/msg/OccupancyGrid", "path": "nav_msgs/msg/Path", "raw_path": "nav_msgs/msg/Path"}
STREAMS = {
    "pose": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "trip/outward": "nav_msgs/msg/GridCells",
    "trip/returning": "nav_msgs/msg/GridCells",
    "overlay": "sensor_msgs/msg/Image",
    "camera_scan": "sensor_msgs/msg/LaserScan",
    "diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}
TF = "tf2_msgs/msg/TFMessage"


class Recorder(BaseNode):
    node_name, executor_type = "recorder", QuickExecutor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        settings, folder = self.robot_settings(), Path(self.parameter("output", ".")).expanduser()
        require_room(folder, [RECORDING])
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.every(1.0, self._check_room)
        self._file = (folder / RECORDING).open("wb")
        self._writer, types = Writer(self._file), get_typestore(Stores.ROS2_HUMBLE)
        self._unwritten: deque[tuple[int, bytes]] = deque(maxlen=1000)
        self._writer.start("ros2")
        for topics, qos in (
            (LATCHED | {f"{settings.topics.tf}_static": TF}, latched(100)),
            (STREAMS | {settings.topics.tf: TF}, sensor_qos(settings, 100)),
        ):
            for topic, kind in topics.items():
                definition = types.generate_msgdef(kind, ros_version=2)[0].encode()
                schema = self._writer.register_schema(kind, "ros2msg", definition)
                channel = self._writer.register_channel(self.resolve_topic_name(topic), "cdr", schema)
                self.create_subscription(
                    get_message(kind), topic, partial(self._keep, channel), qos, raw=True
                )

    def close(self) -> None:
        with self._file:
            self._writer.finish()

    def _check_room(self) -> None:
        if shutil.disk_usage(self._folder).free < RESERVE:
            raise GmcError(f"{self._folder} has under {RESERVE / 1e9:.0f} GB free: the recording has ended")

    def _keep(self, channel: int, data: bytes) -> None:
        # Until simulated time begins, there is none to file a message under.
        self._unwritten.append((channel, data))
        while self._unwritten and (now := self.get_clock().now().nanoseconds):
            channel, data = self._unwritten.popleft()
            self._writer.add_message(channel, now, data, now)
