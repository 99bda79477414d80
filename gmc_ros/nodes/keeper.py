"""The mapper's side of adaptation: sends out trips, and swaps, keeps and rolls back calibrations."""

from pathlib import Path
from uuid import uuid4

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Empty, UInt8MultiArray
from std_srvs.srv import Trigger

from gmc_ros.adaptation.explain import explain
from gmc_ros.adaptation.methods import METHODS, method_named
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.errors import GmcError
from gmc_ros.nodes.base import KEPT_TRIPS, BaseNode, latched
from gmc_ros.nodes.conversions import Progress, bytes_message, session_of
from gmc_ros.record import Record
from gmc_ros.storage.calibrations import CALIBRATION, load_calibration, write_calibration
from gmc_ros.storage.feed import Feed
from gmc_ros.storage.files import staged
from gmc_ros.storage.formats import Identity, Learned, decode_learned, encode_learned, encode_trip

ORDINARY_STRETCH = 150  # keyframes of driving outside round trips that make a trip's worth


class Keeper:
    def __init__(self, node: BaseNode, feed: Feed) -> None:
        self._node, self._log, self._pipeline = node, node.log, feed.pipeline
        self._timeline = feed.timeline
        self.identity = Identity(feed.base_frame, feed.input.sensor)
        self._method = node.parameter("method", "fast")
        if self._method not in METHODS:
            raise GmcError(f"method is '{self._method}': choose {' or '.join(METHODS)}")
        memory = node.parameter("memory", "")
        self._memory = Path(memory).expanduser() / f"{feed.input.sensor}-{self._method}" if memory else None
        self._start = self._recall()
        self.current = self._start
        self._pipeline.recalibrate(self._start.adaptation.calibration)

        self.progress = Progress("idle")
        self._trip_began: float | None = None
        self._sent_keyframes, self._rolled_back = 0, False
        self._last_sent = self._answered = -np.inf
        self._closure = "no trip has ended yet"
        self._trips = node.create_publisher(UInt8MultiArray, "trips", latched(KEPT_TRIPS))
        self._enough = node.create_publisher(Empty, "calibration/enough", 1)
        self._diagnostics = node.create_publisher(DiagnosticArray, "diagnostics", 10)
        self._starts = node.create_publisher(UInt8MultiArray, "calibration/start", latched())
        self._begin_session()
        node.create_subscription(DiagnosticArray, "round_trip/progress", self._on_progress, latched(100))
        node.create_subscription(UInt8MultiArray, "calibration", self._on_calibration, latched())
        node.create_service(Trigger, "~/rollback", self._on_rollback)
        node.every(1.0, self._send_ordinary_driving)
        node.every(1.0, self._report)

    @property
    def is_on_a_trip(self) -> bool:
        return self._trip_began is not None

    @property
    def is_answered(self) -> bool:
        """Whether the adapter has given its verdict on all that was sent."""
        return self._answered >= self._last_sent

    @property
    def has_adapter(self) -> bool:
        return bool(self._trips.get_subscription_count())

    def _begin_session(self) -> None:
        self._session = uuid4().hex
        self._starts.publish(bytes_message(encode_learned(self._start), self._session))

    def _recall(self) -> Learned:
        calibration, verdict = method_named(self._method).untrained(), "Not calibrated yet."
        if self._memory and (source := self._memory / CALIBRATION).exists():
            calibration = load_calibration(source).calibration_for(self.identity, str(source))
            verdict = f"Using the calibration in {source}."
            self._log.info(verdict)
        return Learned(self.identity, Adaptation(calibration, False, verdict), 0.0)

    def _on_progress(self, message: DiagnosticArray) -> None:
        before = self.progress
        self.progress, stamp = Progress.of(message)
        stamp += self._timeline.shift
        if self.progress.completed > before.completed and self._trip_began is not None:
            trip = self._pipeline.record.section(self._trip_began, stamp)
            if trip.faults:
                self._log.warning(
                    "That trip is left out: the wheels slipped, odometry reset or frames stopped"
                )
            elif trip.keyframes:
                metres, degrees = self._pipeline.localizer.closure_error(self._trip_began, stamp)
                self._closure = f"{metres:.2f} m and {degrees:+.1f}°"
                self._log.info(f"Over that trip, raw odometry was off by {self._closure}")
                self._send(trip)
        if self.progress.phase == "outward" and before.phase != "outward":
            self._trip_began = stamp
        elif self.is_on_a_trip and not self.progress.is_driving:
            self._trip_began, self._sent_keyframes = None, len(self._pipeline.record.keyframes)
        self._pipeline.shutter.is_watchful = self.progress.is_driving

    def _send_ordinary_driving(self) -> None:
        """The paper's method learns from round trips only."""
        record = self._pipeline.record
        fresh = record.keyframes[self._sent_keyframes :]
        if self._trip_began is None and len(fresh) >= ORDINARY_STRETCH and self._method != "paper":
            self._sent_keyframes = len(record.keyframes)
            self._send(record.section(fresh[0].stamp, fresh[-1].stamp, with_loops=True))

    def _send(self, trip: Record) -> None:
        self._trips.publish(bytes_message(encode_trip(trip), self._session))
        self._last_sent = trip.stamps[-1]
        if not self.has_adapter:
            self._log.warning("No adapter is listening: the trip is kept until one is")

    def _on_calibration(self, message: UInt8MultiArray) -> None:
        if session_of(message) != self._session:
            return
        try:
            learned = decode_learned(bytes(message.data), "the adapter's calibration")
        except GmcError as error:
            self._log.error(str(error))
            return
        self._answered = learned.until
        self._rolled_back = False
        self._apply(learned)
        if learned.adaptation.enough:
            self._enough.publish(Empty())

    def _on_rollback(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        """Each fit builds on all trips since the launch, so it is those that are undone."""
        if self.current is self._start:
            return Trigger.Response(success=False, message="The calibration is still the one from the launch")
        self._answered, self._rolled_back = self._last_sent, True
        self._begin_session()
        self._apply(self._start)
        return Trigger.Response(
            success=True, message="Back at the launch's calibration; learning starts afresh"
        )

    def _apply(self, learned: Learned) -> None:
        self.current, adaptation = learned, learned.adaptation
        self._pipeline.recalibrate(adaptation.calibration)
        self._log.info(" ".join([adaptation.verdict, *explain(adaptation.calibration)[:3]]))
        if self._memory:
            try:
                with staged(self._memory) as folder:
                    write_calibration(folder, self.current)
            except GmcError as error:
                self._log.error(str(error))

    def _report(self) -> None:
        adaptation = self.current.adaptation
        facts = {
            "method": self._method,
            "adopted": adaptation.adopted,
            "rolled back": self._rolled_back,
            "waiting for the adapter": not self.is_answered,
            "vision": "adapted" if adaptation.calibration.vision else "as shipped",
            "slips, resets and blind stretches": len(self._pipeline.record.faults),
            "closure error of raw odometry": self._closure,
            "learned": " ".join(explain(adaptation.calibration)),
        }
        problem = None if self.is_answered or self.has_adapter else "no adapter is listening"
        self._diagnostics.publish(self._node.diagnose("calibration", problem, adaptation.verdict, facts))
