"""The mapper's side of adaptation: sends out trips, takes in calibrations, and saves to the robot's disk."""

import time
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import String, UInt8MultiArray
from std_srvs.srv import Trigger

from gmc_ros.adaptation.explain import explain
from gmc_ros.errors import GmcError
from gmc_ros.localization.calibration import Calibration
from gmc_ros.nodes.base import KEPT_TRIPS, BaseNode, latched
from gmc_ros.nodes.conversions import Progress, bytes_message
from gmc_ros.storage.calibrations import CALIBRATION, load_calibration, write_calibration
from gmc_ros.storage.feed import Feed
from gmc_ros.storage.files import require_room, staged
from gmc_ros.storage.formats import Identity, Learned, Trip, decode_learned, encode_trip
from gmc_ros.storage.results import MAP_FILES, REPORT_FILES, write_map_files, write_report_files
from gmc_ros.storage.run import Run


class Keeper:
    def __init__(self, node: BaseNode, feed: Feed) -> None:
        self._log, self._feed, self._pipeline = node.log, feed, feed.pipeline
        self._identity = Identity(feed.base_frame, feed.sensor)
        output = node.parameter("output", "") or time.strftime("gmc_output/%Y-%m-%d_%H-%M-%S")
        self._output = Path(output).expanduser().absolute()
        require_room(self._output, [CALIBRATION, *MAP_FILES, *REPORT_FILES])
        memory = node.parameter("memory", "")
        self._memory = Path(memory).expanduser() if memory else None
        self._start = self._recall()
        self._pipeline.recalibrate(self._start)

        self._learned: Learned | None = None
        self._progress = Progress("idle")
        self._trip_began: float | None = None
        self._first_trip_end, self._last_trip_end = float("inf"), float("-inf")
        self._results_due = False
        self._saved: tuple[int, float | None] | None = None
        self._trips = node.create_publisher(UInt8MultiArray, "trips", latched(KEPT_TRIPS))
        self._results = node.create_publisher(String, "results", latched())
        node.create_subscription(DiagnosticArray, "round_trip/progress", self._on_progress, latched(100))
        node.create_subscription(UInt8MultiArray, "calibration", self._on_calibration, latched())
        node.create_service(Trigger, "~/save", self._on_save)

    def save_results(self) -> bool:
        """Returns whether there was anything to save."""
        if not self._pipeline.record.keyframes:
            return False
        state = len(self._pipeline.record.keyframes), self._learned.until if self._learned else None
        if state != self._saved:
            self._write_results()
            self._saved = state
        self._results.publish(String(data=str(self._output)))
        return True

    def _write_results(self) -> None:
        run = Run("Live run", self._pipeline.record, self._pipeline.localizer.calibration, self._feed.dropped)
        verdict = (
            self._learned.adaptation.verdict if self._learned else "No round trip has been learned from."
        )
        with staged(self._output) as folder:
            write_map_files(folder, run)
            write_report_files(folder, [run], self._identity, verdict)
            if self._learned:
                write_calibration(folder, self._learned)
        self._log.info(f"Saved the map, trajectory, summary and report in {self._output}")

    def _recall(self) -> Calibration:
        if not (self._memory and (self._memory / CALIBRATION).exists()):
            return Calibration()
        source = self._memory / CALIBRATION
        calibration = load_calibration(source).calibration_for(self._identity, str(source))
        self._log.info(f"Using the calibration in {source}")
        return calibration

    def _on_progress(self, message: DiagnosticArray) -> None:
        before = self._progress
        self._progress, stamp = Progress.of(message)
        if self._progress.completed > before.completed and self._trip_began is not None:
            record = self._pipeline.record.section(self._trip_began, stamp)
            if record.keyframes:
                self._trips.publish(bytes_message(encode_trip(Trip(self._identity, self._start, record))))
                self._last_trip_end = record.stamps[-1]
                self._first_trip_end = min(self._first_trip_end, self._last_trip_end)
        if self._progress.phase == "outward" and before.phase != "outward":
            self._trip_began = stamp
        elif self._progress.phase in ("finished", "stopped"):
            self._trip_began, self._results_due = None, True
        self._save_when_due()

    def _on_calibration(self, message: UInt8MultiArray) -> None:
        try:
            learned = decode_learned(bytes(message.data), "the adapter's message")
            # The topic is latched, so it may still hold the answer to an earlier mapper.
            if learned.until < self._first_trip_end:
                return
            self._pipeline.recalibrate(learned.calibration_for(self._identity, "the adapter's calibration"))
            self._learned = learned
            self._log.info(
                " ".join([learned.adaptation.verdict, *explain(learned.adaptation.calibration)[:3]])
            )
            if self._memory and (learned.adaptation.adopted or (self._memory / CALIBRATION).exists()):
                with staged(self._memory) as folder:
                    write_calibration(folder, learned)
        except GmcError as error:
            self._log.error(str(error))
        self._save_when_due()

    def _save_when_due(self) -> None:
        """Once driving has ended and the adapter has answered for the last trip."""
        answered = self._learned.until if self._learned else float("-inf")
        if self._results_due and answered >= self._last_trip_end:
            self._results_due = False
            if not (response := self._on_save(Trigger.Request(), Trigger.Response())).success:
                self._log.error(response.message)

    def _on_save(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        """A full disk must not end the mapper: the map is still whole in memory."""
        try:
            response.success = self.save_results()
            response.message = str(self._output) if response.success else "nothing has been mapped yet"
        except GmcError as error:
            response.message = str(error)
        return response
