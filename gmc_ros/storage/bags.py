"""Finds the odometry and the sensor in a ROS 1 or ROS 2 bag, and plays them into a pipeline."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from gmc_ros.errors import GmcError
from gmc_ros.pipeline import Pipeline
from gmc_ros.settings import CameraSettings, Sensor
from gmc_ros.storage.feed import Feed
from gmc_ros.storage.lookahead import Lookahead
from gmc_ros.storage.messages import (
    DEPTH_ENCODINGS,
    GIVE_FOV,
    Message,
    camera_info_topic,
    encoding_of,
    frame_name,
    stamp_of,
)
from gmc_ros.storage.salvage import Salvage
from gmc_ros.threads import allowed_cores

IMAGES = ("Image", "CompressedImage")
TRANSFORMS = ("TFMessage", "tfMessage")
SENSOR_NAMES: dict[Sensor, str] = {"rgb": "colour image", "depth": "depth image", "scan": "laser scan"}
TF_SEARCH = 2000  # messages among which odometry's link is looked for
CUT_SHORT = "the bag was cut short or damaged, and was read as far as it goes"

Handlers = dict[str, Callable[[Message], object]]  # by topic


@contextmanager
def open_bag(
    path: Path,
    sensor: Sensor | None = None,
    topic: str | None = None,
    odometry: str | None = None,
    camera: CameraSettings | None = None,
) -> Iterator["Bag"]:
    """All but the path are needed only where the bag is ambiguous or incomplete."""
    if not path.exists():
        raise GmcError(f"{path} does not exist: give a ROS 2 bag's folder, or a .mcap, .db3 or .bag file")
    with closing(_reader(path.parent if path.name == "metadata.yaml" else path)) as reader:
        yield Bag(path, reader, sensor, topic, odometry, camera or CameraSettings())


def _reader(path: Path) -> AnyReader | Salvage:
    try:
        # Bags from Humble and earlier hold no message definitions.
        reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
        reader.open()
    except Exception as error:  # damage surfaces as any error of rosbags, SQLite or the file system
        if (salvage := Salvage(path)).connections:
            return salvage
        cause = " ".join(str(error).split()) or type(error).__name__
        raise GmcError(f"{path} cannot be read as a bag ({cause}): give a bag's folder or file") from error
    return reader


class Bag:
    def __init__(
        self,
        path: Path,
        reader: Any,
        sensor: Sensor | None,
        topic: str | None,
        odometry: str | None,
        camera: CameraSettings,
    ) -> None:
        self.path, self._reader, self._camera = path, reader, camera
        self._damaged = isinstance(reader, Salvage)
        found = self._sensor_topics()
        if sensor is None and not any(found.values()):
            raise GmcError(f"{path} has no camera or laser topic: record one ({self._contents()})")
        holding = [kind for kind, topics in found.items() if _absolute(topic) in topics]
        self.sensor: Sensor = sensor or (holding or [kind for kind in found if found[kind]])[0]
        candidates = found[self.sensor] if topic else self._preferred(found[self.sensor])
        self.topic = self._choose(candidates, topic, SENSOR_NAMES[self.sensor], "--topic")

        links = {} if self._topics("Odometry") else self._odometry_links()
        self.odometry_topic = self._choose(
            self._topics("Odometry") or list(links), odometry, "odometry", "--odometry"
        )
        self._link = links.get(self.odometry_topic)
        self.base_frame = (
            frame_name((self._link or self._first(self.odometry_topic)).child_frame_id) or "base_link"
        )

    def play(self, pipeline: Pipeline, with_ranges: bool = False) -> Feed:
        """`with_ranges` also reads a depth camera or a laser beside an RGB camera, to teach it."""
        feed = Feed(pipeline, (self.sensor, self.topic), self.base_frame, self._camera)
        context: Handlers = dict.fromkeys(self._tf_topics(), feed.on_transforms)
        if self.sensor != "scan" and not self._camera.fov:
            context[self._camera_info_topic()] = feed.input.on_camera_info
        streams: Handlers = {self.odometry_topic: partial(self._on_odometry, feed), self.topic: feed.on_frame}
        if with_ranges and (teacher := self._teacher()):
            source = feed.teacher(*teacher)
            streams[source.topic] = partial(feed.on_ranges, source)
            if source.sensor == "depth":
                context[camera_info_topic(source.topic)] = source.on_camera_info
        # What describes the robot is often recorded a little after the first frames.
        for topic, handle in context.items():
            for _, message in islice(self._messages([topic]), None if topic.endswith("tf_static") else 1):
                handle(message)
        handlers = context | streams
        total = sum(connection.msgcount for connection in self._connections(list(handlers)))
        playing = self._messages(list(handlers))
        if self.sensor == "rgb" and allowed_cores() > 1:
            playing = self._ahead_of(feed).delayed(playing)
        progress = tqdm(playing, f"Reading {self.path.name}", total, False, unit="msg", disable=None)
        with threadpool_limits(1, "blas"):  # its idle threads spin, and the matrices here are small
            for topic, message in progress:
                handlers[topic](message)
        if not pipeline.record.keyframes:
            reason = max(feed.dropped, key=feed.dropped.__getitem__, default=None)
            raise GmcError(f"{self.path}: {reason or self._why_unpaired(pipeline)}")
        if self._damaged:
            feed.drop(CUT_SHORT)
        return feed

    def _ahead_of(self, feed: Feed) -> Lookahead:
        ahead = Feed(Pipeline(draws=False), (self.sensor, self.topic), self.base_frame, self._camera)

        def scout(topic: str, message: Message) -> None:
            if topic == self.odometry_topic:
                self._on_odometry(ahead, message)

        return Lookahead(feed, ahead.pipeline.record, scout)

    def _why_unpaired(self, pipeline: Pipeline) -> str:
        if not pipeline.record.stamps:
            return "it is damaged before its first odometry message"
        gap = stamp_of(self._first(self.topic)) - pipeline.record.stamps[0]
        return (
            f"no frame lies within the odometry (the first is {gap:+.1f} s from it): synchronise the clocks"
        )

    def _odometry_links(self) -> dict[str, Message]:
        """By TF topic: the link from odom to the base, which serves where odometry was not recorded."""
        links = {}
        for topic in (topic for topic in self._tf_topics() if not topic.endswith("static")):
            every = (
                link
                for _, message in islice(self._messages([topic]), TF_SEARCH)
                for link in message.transforms
            )
            is_base = (k for k in every if "odom" in k.header.frame_id and "odom" not in k.child_frame_id)
            if link := min(is_base, key=lambda link: "base" not in link.child_frame_id, default=None):
                links[topic] = link
        return links

    def _on_odometry(self, feed: Feed, message: Message) -> None:
        if not self._link:
            feed.on_odometry(message)
            return
        feed.on_transforms(message)
        for link in message.transforms:
            if frame_name(link.child_frame_id) == self.base_frame:
                feed.on_odometry(link)

    def _connections(self, topics: list[str]) -> list[Any]:
        return [connection for connection in self._reader.connections if connection.topic in topics]

    def _messages(self, topics: list[str]) -> Iterator[tuple[str, Message]]:
        try:
            for connection, _, data in self._reader.messages(self._connections(topics)):
                yield connection.topic, self._reader.deserialize(data, connection.msgtype)
        except Exception:  # of rosbags, SQLite or a decompressor
            self._damaged = True

    def _first(self, topic: str) -> Message:
        for _, message in self._messages([topic]):
            return message
        raise GmcError(f"{self.path} lists messages on {topic} but none can be read: it is damaged")

    def _topics(self, *types: str) -> list[str]:
        connections = self._reader.connections
        return sorted({c.topic for c in connections if c.msgcount and c.msgtype.rpartition("/")[2] in types})

    def _contents(self) -> str:
        return "it has " + (
            ", ".join(sorted({c.topic for c in self._reader.connections if c.msgcount})) or "none"
        )

    def _sensor_topics(self) -> dict[Sensor, list[str]]:
        images = self._topics(*IMAGES)
        depths = [topic for topic in images if encoding_of(self._first(topic)) in DEPTH_ENCODINGS]
        colors = [topic for topic in images if topic not in depths and not topic.endswith("Depth")]
        return {"rgb": colors, "depth": depths, "scan": self._topics("LaserScan")}

    def _teacher(self) -> tuple[Sensor, str] | None:
        found, infos = (
            self._sensor_topics(),
            set(self._topics("CameraInfo")) - {camera_info_topic(self.topic)},
        )
        teachers: list[tuple[Sensor, str]] = [
            ("depth", t) for t in found["depth"] if camera_info_topic(t) in infos
        ]
        teachers += [("scan", topic) for topic in found["scan"]]
        return teachers[0] if teachers and self.sensor == "rgb" else None

    def _preferred(self, topics: list[str]) -> list[str]:
        """Leaves out what is plainly second best: other copies of one camera, and infrared beside colour."""
        cameras = [topic for topic in topics if topic in self._topics(*IMAGES)]
        if not cameras:
            return topics
        coloured = [topic for topic in cameras if encoding_of(self._first(topic)) not in ("mono8", "8UC1")]
        described = [t for t in coloured or cameras if camera_info_topic(t) in self._topics("CameraInfo")]
        best = sorted(described or coloured or cameras, key=len, reverse=True)
        return sorted({camera_info_topic(topic): topic for topic in best}.values())

    def _choose(self, candidates: list[str], asked: str | None, kind: str, option: str) -> str:
        matching = [topic for topic in candidates if not asked or _absolute(topic) == _absolute(asked)]
        if not matching and self._damaged and not asked:
            raise GmcError(f"{self.path} is cut short before its first {kind} message ({self._contents()})")
        if not matching:
            wanted = f"{kind} topic {asked}" if asked else f"{kind} topic"
            raise GmcError(f"{self.path} has no {wanted}: record it or name another ({self._contents()})")
        if len(matching) > 1:
            raise GmcError(
                f"{self.path} has several {kind} topics: choose with {option} {' or '.join(matching)}"
            )
        return matching[0]

    def _camera_info_topic(self) -> str:
        """The conventional topic, or else the only one that describes the images' frame."""
        topics, expected = self._topics("CameraInfo"), camera_info_topic(self.topic)
        frame = self._first(self.topic).header.frame_id
        same_frame = [topic for topic in topics if self._first(topic).header.frame_id == frame]
        if expected in topics:
            return expected
        if len(same_frame) == 1:
            return same_frame[0]
        other = ", or use --sensor scan" if self._topics("LaserScan") else ""
        raise GmcError(
            f"{self.path} has no camera info for {self.topic}: record {expected} too, or {GIVE_FOV}{other}"
        )

    def _tf_topics(self) -> list[str]:
        """Robots in other namespaces use the same frame names, so their trees are left out."""
        topics = self._topics(*TRANSFORMS)
        ours = [topic for topic in topics if self.topic.startswith(topic.rpartition("/")[0] + "/")]
        return sorted(ours or topics, key=len)


def _absolute(topic: str | None) -> str:
    return f"/{(topic or '').lstrip('/')}"
