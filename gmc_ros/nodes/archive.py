"""The mapper's results folder: written when the trips are done, on request, and as the node ends."""

import time
from pathlib import Path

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

MAX_REPLAY_SECONDS = 15.0  # the mapper stands still for a replay; a longer run is saved as it was tracked


class Archive:
    def __init__(self, node: BaseNode, feed: Feed, keeper: Keeper) -> None:
        self._log, self._feed, self._keeper = node.log, feed, keeper
        output = node.parameter("output", "")
        self._folder = Path(output or time.strftime("gmc_output/%Y-%m-%d_%H-%M-%S")).expanduser().absolute()
        self.is_wanted = bool(output) or feed.pipeline.grows  # else it would only copy the saved map
        require_room(self._folder, [CALIBRATION, *MAP_FILES, *REPORT_FILES])
        self._at_launch = keeper.current
        self._saved: tuple[int, Learned | None] = (0, None)
        self._saved_after: tuple[Progress | None, bool] = (None, True)
        self._results = node.create_publisher(String, "results", latched())
        node.create_service(Trigger, "~/save", self._on_save)
        node.every(0.2, self._save_after_trips)

    def save(self) -> bool:
        """Returns whether there was anything to save."""
        keyframes, learned = len(self._feed.pipeline.record.keyframes), self._keeper.current
        if not keyframes:
            return False
        if keyframes != self._saved[0] or learned is not self._saved[1]:
            self._write(learned)
            self._saved = keyframes, learned
        self._results.publish(String(data=str(self._folder)))
        return True

    def _write(self, learned: Learned) -> None:
        pipeline, calibration = self._feed.pipeline, learned.adaptation.calibration
        worth_it = learned is not self._at_launch and pipeline.tracking_seconds < MAX_REPLAY_SECONDS
        if worth_it and pipeline.is_whole and not self._keeper.is_on_a_trip:
            same_sight = calibration.vision is self._at_launch.adaptation.calibration.vision is None
            record = pipeline.record if same_sight else perceived_again(pipeline.record, calibration.vision)
            pipeline = replay(record, calibration)
        run = Run.of("Live run", pipeline, self._feed.dropped)
        with staged(self._folder) as folder:
            write_map_files(folder, run, self._feed.input.sensor)
            write_calibration(folder, learned)
        # Apart, as no fault in drawing the report may cost a map that cannot be made again.
        with staged(self._folder) as folder:
            write_report_files(folder, [run], learned.identity, learned.adaptation.verdict)
        self._log.info(f"Saved the map, trajectory, summary and report in {self._folder}")

    def _save_after_trips(self) -> None:
        progress = self._keeper.progress
        state = progress, self._keeper.is_answered
        ended = progress.phase in ("finished", "stopped") and progress is not self._saved_after[0]
        # Without an adapter it saves at once, and again when one has answered.
        caught_up = self._saved_after[0] is progress and state[1] and not self._saved_after[1]
        if caught_up or (ended and (self._keeper.is_answered or not self._keeper.has_adapter)):
            self._saved_after = state
            if not (response := self._on_save(Trigger.Request(), Trigger.Response())).success:
                self._log.error(response.message)

    def _on_save(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        """A full disk must not end the mapper: the map is still whole in memory."""
        try:
            response.success = self.save()
            response.message = str(self._folder) if response.success else "nothing has been mapped yet"
        except GmcError as error:
            response.message = str(error)
        return response
