"""The adapter node: trips in, calibrations out. It shares nothing with the mapper but topics."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from std_msgs.msg import UInt8MultiArray

from gmc_ros.adaptation.methods import method_named
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.device import require_device
from gmc_ros.errors import GmcError
from gmc_ros.localization.calibration import Calibration
from gmc_ros.nodes.base import KEPT_TRIPS, BaseNode, latched
from gmc_ros.nodes.conversions import bytes_message, session_of
from gmc_ros.perception.sensing import perceived_again
from gmc_ros.record import Record
from gmc_ros.storage.formats import Identity, Learned, decode_learned, decode_trip, encode_learned

FIRST_LOOK = 2  # trips after which vision is examined; again whenever they double, as it may take minutes


@dataclass
class Session:
    """What is learned for one mapper, from the calibration that it began with."""

    name: str
    identity: Identity
    start: Calibration
    trips: list[Record] = field(default_factory=list)
    received: int = 0
    next_look: int = FIRST_LOOK

    def add(self, trip: Record) -> bool:
        """Returns whether it is new: after a lost link, the mapper's latest trips all come again."""
        if self.trips and trip.stamps[-1] <= self.trips[-1].stamps[-1]:
            return False
        # The mapper may have driven it before its vision was swapped.
        trip = perceived_again(trip, self.start.vision) if self.start.vision else trip
        self.trips, self.received = [*self.trips[1 - KEPT_TRIPS :], trip], self.received + 1
        return True

    def fit(self, *how: Any) -> Adaptation:
        method = method_named(self.start.head.method)
        if self.received < self.next_look:
            return method.adapt(self.trips, self.start, *how)
        self.next_look = self.received + min(self.received, KEPT_TRIPS)
        adaptation, trips = method.adapt_all(self.trips, self.start, *how)
        self.trips, self.start = list(trips), replace(self.start, vision=adaptation.calibration.vision)
        return adaptation


class Adapter(BaseNode):
    node_name = "adapter"
    niceness = 5  # training can wait; the mapper and the robot's drivers cannot

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # For PyTorch, once it is loaded. The other cores stay with the mapper.
        os.environ["OMP_NUM_THREADS"] = str(self.parameter("threads", 1))
        self._device = require_device(self.parameter("device", "auto"))
        self._session: Session | None = None
        self._inbox: list[UInt8MultiArray] = []  # trips may come before their session's start
        self._settled = 0
        self._calibration = self.create_publisher(UInt8MultiArray, "calibration", latched())
        self.create_subscription(UInt8MultiArray, "calibration/start", self._on_start, latched())
        self.create_subscription(UInt8MultiArray, "trips", self._on_trip, latched(KEPT_TRIPS))
        self.every(0.2, self._fit)
        self.every(10.0, self._say_what_is_missing)
        self.log.info("Waiting for trips")

    def _on_start(self, message: UInt8MultiArray) -> None:
        if not (self._session and self._session.name == session_of(message)):
            start = decode_learned(bytes(message.data), "the mapper's calibration")
            self._session = Session(session_of(message), start.identity, start.adaptation.calibration)

    def _on_trip(self, message: UInt8MultiArray) -> None:
        self._inbox, self._settled = [*self._inbox[1 - KEPT_TRIPS :], message], 0

    def _fit(self) -> None:
        """Waits a tick after the last trip, so that those which arrive together share one fit."""
        self._settled, session, began = self._settled + 1, self._session, time.monotonic()
        if not session or self._settled < 2:
            return
        ours = [message for message in self._inbox if session_of(message) == session.name]
        self._inbox = [message for message in self._inbox if session_of(message) != session.name]
        try:
            if not sum(session.add(decode_trip(bytes(one.data), "the mapper's trip")) for one in ours):
                return
            adaptation = session.fit(self._device, self._until_signalled)
        except GmcError as error:
            self.log.error(str(error))
            return
        learned = Learned(session.identity, adaptation, session.trips[-1].stamps[-1])
        self._calibration.publish(bytes_message(encode_learned(learned), session.name))
        self.log.info(f"Fitted {len(session.trips)} trip(s) in {time.monotonic() - began:.1f} s")

    def _say_what_is_missing(self) -> None:
        if not self.count_publishers("trips"):
            others = ", ".join(
                topic for topic in self.topics_of("UInt8MultiArray") if topic.endswith("/trips")
            )
            self.log.warning(
                f"Waiting for a mapper on {self.resolve_topic_name('trips')}: check the link, the namespace"
                f" and ROS_DOMAIN_ID (other mappers: {others or 'none'})"
            )

    def _until_signalled(self, steps: Sequence) -> Iterator:
        for step in steps:
            if self.finished.is_set():
                raise SystemExit
            yield step
