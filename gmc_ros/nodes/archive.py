"""The mapper's results folder: written when the trips are done, at rest, on request, and at the end."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from std_msgs.msg import String
from std_srvs.srv import Trigger

from gmc_ros.errors import GmcError
from gmc_ros.nodes.base import BaseNode, latched
from gmc_ros.nodes.conversions import Progress
from gmc_ros.nodes.keeper import Keeper
from gmc_ros.perception.sensing import perceived_again
from gmc_ros.pipeline import replay
from gmc_ros.storage.calibrations import CALIBRATION, write_calibration
from gmc_ros.storage.feed import Feed
from gmc_ros.storage.files import require_room, staged
from gmc_ros.storage.formats import Learned
from gmc_ros.storage.results import MAP_FILES, REPORT_FILES, write_map_files, write_report_files
from gmc_ros.storage.run import Run

MAX_REPLAY_SECONDS = 15.0  # the node's end waits for a replay; a longer run is saved as it was tracked
BACKUP_PERIOD = 300.0  # seconds after a save from which the next rest brings another, against a power cut
NAME = "Live run"
RESTING = 3.0  # seconds without a keyframe


class Archive:
    def __init__(self, node: BaseNode, feed: Feed, keeper: Keeper) -> None:
        self._log, self._feed, self._keeper = node.log, feed, keeper
        output = node.parameter("output", "")
        self._folder = Path(output or time.strftime("gmc_output/%Y-%m-%d_%H-%M-%S")).expanduser().absolute()
        self._is_wanted = bool(output) or feed.pipeline.grows  # else it would only copy the saved map
        require_room(self._folder, [CALIBRATION, *MAP_FILES, *REPORT_FILES])
        self._at_launch = keeper.current
        # In a thread, as the user may well drive on meanwhile.
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._saved: tuple[int, Learned | None] = (0, None)
        self._saved_at = -np.inf  # on the odometry's clock
        self._saved_after: tuple[Progress | None, bool] = (None, True)
        self._results = node.create_publisher(String, "results", latched())
        node.create_service(Trigger, "~/save", self._on_save)
        node.every(0.2, self._save_after_trips)
        node.every(1.0, self._back_up)

    def save(self) -> bool:
        """Waits for the files, and returns whether there was anything to save."""
        if writing := self._begin():
            self._announce(writing)
            writing.result()
        return bool(writing)

    def close(self) -> None:
        try:
            if self._is_wanted:
                self.save()
        finally:
            self._writer.shutdown()

    def _begin(self) -> Future[None] | None:
        """Unless the same is written already, or being written."""
        record, learned, last = self._feed.pipeline.record, self._keeper.current, self._writing
        is_new = len(record.keyframes) != self._saved[0] or learned is not self._saved[1]
        if record.keyframes and (is_new or (last and last.done() and last.exception())):
            self._saved, self._saved_at = (len(record.keyframes), learned), record.stamps[-1]
            self._writing = self._writer.submit(self._write, self._snapshot(learned), learned)
            self._writing.add_done_callback(self._report_failure)
        return self._writing

    def _snapshot(self, learned: Learned) -> Callable[[], Run]:
        """What it returns shares nothing with the pipeline."""
        pipeline, dropped = self._feed.pipeline, dict(self._feed.dropped)
        worth_it = learned is not self._at_launch and pipeline.tracking_seconds < MAX_REPLAY_SECONDS
        if not worth_it or not pipeline.is_whole or self._keeper.is_on_a_trip:
            run = Run.of(NAME, pipeline, dropped)
            return lambda: run
        record, calibration = pipeline.record.copy(), learned.adaptation.calibration

        def replayed() -> Run:
            same_sight = calibration.vision is self._at_launch.adaptation.calibration.vision is None
            seen = record if same_sight else perceived_again(record, calibration.vision)
            return Run.of(NAME, replay(seen, calibration), dropped)

        return replayed

    def _write(self, make_run: Callable[[], Run], learned: Learned) -> None:
        run = make_run()
        with staged(self._folder) as folder:
            write_map_files(folder, run, self._feed.input.sensor)
            write_calibration(folder, learned)
        # Apart, as no fault in drawing the report may cost a map that cannot be made again.
        with staged(self._folder) as folder:
            write_report_files(folder, [run], learned.identity, learned.adaptation.verdict)
        self._log.info(f"Saved the map, trajectory, summary and report in {self._folder}")

    def _announce(self, writing: Future[None]) -> None:
        if not writing.exception():
            self._results.publish(String(data=str(self._folder)))

    def _report_failure(self, writing: Future[None]) -> None:
        """A full disk must not end the mapper: the map is still whole in memory."""
        if error := writing.exception():
            self._log.error(f"Not saved: {error}")

    def _save_after_trips(self) -> None:
        progress = self._keeper.progress
        state = progress, self._keeper.is_answered
        ended = progress.phase in ("finished", "stopped") and progress is not self._saved_after[0]
        # Without an adapter it saves at once, and again when one has answered.
        caught_up = self._saved_after[0] is progress and state[1] and not self._saved_after[1]
        if caught_up or (ended and (self._keeper.is_answered or not self._keeper.has_adapter)):
            self._saved_after = state
            if writing := self._begin():
                writing.add_done_callback(self._announce)

    def _back_up(self) -> None:
        record = self._feed.pipeline.record
        if self._is_wanted and record.keyframes and not self._keeper.progress.is_driving:
            due = max(self._saved_at, record.stamps[0]) + BACKUP_PERIOD
            if record.stamps[-1] > max(due, record.keyframes[-1].stamp + RESTING):
                self._begin()

    def _on_save(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            response.success = self.save()
            response.message = str(self._folder) if response.success else "nothing has been mapped yet"
        except GmcError as error:
            response.message = str(error)
        return response
