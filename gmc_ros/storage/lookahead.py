"""Reads a recording ahead, so that the next keyframe is perceived on one core while another tracks this one.

It only guesses what the pipeline will ask for, so the result is the same with it as without.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from gmc_ros.perception.sensing import Picture
from gmc_ros.perception.vision import Vision
from gmc_ros.record import Record
from gmc_ros.storage.feed import Feed
from gmc_ros.storage.messages import Message, stamp_of
from gmc_ros.storage.sensors import picture_of

MAX_FRAMES, MAX_MESSAGES = 24, 5000

Published = tuple[str, Message]


class Lookahead:
    def __init__(self, feed: Feed, odometry: Record, scout: Callable[[str, Message], object]) -> None:
        """`scout` is shown each message as it is read, and keeps `odometry` that far ahead of the feed's."""
        self._feed, self._odometry, self._scout = feed, odometry, scout
        self._pending: deque[Published] = deque()
        self._frames: deque[Message] = deque()
        self._orders: deque[tuple[Message, Future[Picture]]] = deque(maxlen=2)
        self._worker = ThreadPoolExecutor(1)
        feed.input.picture_of = self._take

    def delayed(self, messages: Iterable[Published]) -> Iterator[Published]:
        with self._worker:
            for topic, message in messages:
                self._scout(topic, message)
                self._pending.append((topic, message))
                if topic == self._feed.input.topic:
                    self._frames.append(message)
                while len(self._frames) > MAX_FRAMES or len(self._pending) > MAX_MESSAGES:
                    yield self._oldest()
            while self._pending:
                yield self._oldest()

    def _oldest(self) -> Published:
        if self._pending[0][0] == self._feed.input.topic:
            self._frames.popleft()
        return self._pending.popleft()

    def _take(self, message: Message, vision: Vision | None) -> Picture:
        ordered = self._order_of(message)
        if (following := self._wanted_after(message)) is not None and not self._order_of(following):
            if len(self._orders) == self._orders.maxlen:
                self._orders[0][1].cancel()
            self._orders.append((following, self._worker.submit(_read, following, vision)))
        return ordered.result() if ordered and not ordered.cancelled() else picture_of(message, vision)

    def _order_of(self, message: Message) -> Future[Picture] | None:
        return next((future for ordered, future in self._orders if ordered is message), None)

    def _wanted_after(self, message: Message) -> Message | None:
        pipeline, shift = self._feed.pipeline, self._feed.timeline.shift
        if not pipeline.record.keyframes:
            return None
        offset = pipeline.calibration.time_offset
        shutter = pipeline.shutter.after(stamp_of(message) + shift, offset, self._odometry)
        return next((one for one in self._frames if shutter.purpose(stamp_of(one) + shift, offset)), None)


def _read(message: Message, vision: Vision | None) -> Picture:
    picture = picture_of(message, vision)
    picture.read()
    return picture
