"""Records the simulated robot's topics as a ROS 2 bag."""

from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from gmc_ros.errors import GmcError
from gmc_ros.storage.messages import Message
from sim_bridge.topics import TYPES


class Recorder:
    def __init__(self, path: Path, storage: StoragePlugin = StoragePlugin.MCAP) -> None:
        if path.exists():
            raise GmcError(f"{path} already exists: record the bag to a new folder")
        self._writer = Writer(path, version=8, storage_plugin=storage)
        self._writer.open()
        self._connections: dict[str, Connection] = {}

    def write(self, topic: str, stamp: float, message: Message) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=TYPES)
        self._writer.write(self._connections[topic], round(stamp * 1e9), TYPES.serialize_cdr(message, kind))

    def close(self) -> None:
        self._writer.close()
