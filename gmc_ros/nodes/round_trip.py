"""The round_trip node: drives round trips when asked, and stops the robot whenever it should not move."""

import signal
import time
from dataclasses import replace
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.errors import GmcError
from gmc_ros.nodes.base import BaseNode, latched
from gmc_ros.nodes.bearings import Bearings
from gmc_ros.nodes.conversions import Progress
from gmc_ros.nodes.hazards import Hazards
from gmc_ros.nodes.wheels import STOP_REPEATS, WATCH_PERIOD, Wheels

PATIENCE = 10.0  # seconds for which the robot waits at rest for an input before it gives up
MAX_USEFUL_TRIPS = 8


class RoundTrip(BaseNode):
    node_name = "round_trip"
    # Suspended, it would leave a base driving on its last command.
    end_signals = (*BaseNode.end_signals, signal.SIGTSTP)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._settings = settings = self.robot_settings()
        self._count = self.parameter("trips", 0)
        if self._count < 0:
            raise GmcError(f"trips is {self._count}: ask for one or more, or 0 for as many as help")
        self._autostart = self.parameter("autostart", False)
        self._trips: RoundTrips | None = None
        self._progress = Progress("idle")
        self._drove_at = -np.inf
        self._announced: object = None
        self._adapter_died = False

        self._progress_publisher = self.create_publisher(DiagnosticArray, "~/progress", latched(100))
        self._progress_publisher.publish(self._progress.message(0.0))
        self._diagnostics = self.create_publisher(DiagnosticArray, "diagnostics", 10)
        self._bearings = Bearings(self, settings, self._drive, self._stop)
        self._hazards = Hazards(self, settings.hazards, self._stop)
        # One zero, and no more, so as not to fight the other driver.
        self._wheels = Wheels(self, settings, lambda: self._stop("another node took over the base", 1))
        self.create_subscription(Empty, "calibration/enough", self._on_enough, 1)
        self.create_service(Trigger, "~/start", self._on_start)
        self.create_service(Trigger, "~/cancel", self._on_cancel)
        self.every(WATCH_PERIOD, self._watch)
        self.every(0.25, self._review)
        self.every(2.0, self._announce)
        signal.signal(signal.SIGUSR1, self._on_adapter_death)

    def _on_adapter_death(self, *signalled: object) -> None:
        """The launch sends SIGUSR1. Mapping carries on, but trips that nothing learns from should not."""
        self._adapter_died = True

    def close(self) -> None:
        self._stop("the node is shutting down")
        self._wheels.close()

    def _refusal(self) -> str | None:
        reasons = [self._bearings.missing(), *self._hazards.problems(), self._wheels.refusal()]
        return "; ".join(filter(None, reasons)) or None

    def _on_enough(self, message: Empty) -> None:
        if self._trips and not self._count:
            self.log.info("More trips would not help: this one is the last")
            self._trips.trips = self._trips.completed + 1

    def _on_start(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if refusal := "round trips are already under way" if self._trips else self._refusal():
            return Trigger.Response(success=False, message=f"Not started: {refusal}")
        self._autostart, self._drove_at = False, time.monotonic()
        self._trips = RoundTrips(self._count or MAX_USEFUL_TRIPS, self._settings.driving)
        return Trigger.Response(success=True, message=f"Driving up to {self._trips.trips} round trip(s)")

    def _on_cancel(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        message, self._autostart = "Stopped" if self._trips else "The robot was not driving", False
        self._stop("cancelled")
        return Trigger.Response(success=True, message=message)

    def _drive(self) -> None:
        trips, bearings = self._trips, self._bearings
        if not trips or bearings.missing():
            return
        if not self._wheels.is_moving:
            trips.pause()
        self._drove_at, self._wheels.clock_offset = time.monotonic(), bearings.clock_offset
        try:
            self._wheels.drive(trips.command(bearings.situation()), bearings.odometry_patience)
        except GmcError as error:
            self._stop(str(error))
            return
        self._report(Progress(trips.phase, trips.completed, trips.trips, trips.step))
        if trips.phase == "finished":
            self._trips = None
            self._wheels.stop()

    def _watch(self) -> None:
        if self._adapter_died:
            self._adapter_died = self._autostart = False
            self._stop("the adapter has died")
        if self._trips and (missing := self._bearings.missing()):
            if time.monotonic() - self._drove_at > PATIENCE:
                self._stop(missing)
            elif self._wheels.is_moving:
                self._wheels.stop()

    def _review(self) -> None:
        """What needs the ROS graph, which is too slow to ask at every step."""
        if self._trips and (problems := self._hazards.problems()):
            self._stop(problems[0])
        problem = self._bearings.missing() if self._trips else self._refusal()
        if self._autostart and not problem:
            self._on_start(Trigger.Request(), Trigger.Response())
        self._diagnostics.publish(self.diagnose("driving", problem, self._progress.phase, {}))

    def _announce(self) -> None:
        """Whenever it changes: why it cannot start, or else how to start it."""
        state = self._refusal() or round(self._bearings.blind_radius or 0, 1)
        if not self._trips and state != self._announced:
            if isinstance(state, str):
                self.log.warning(f"Not ready to drive: {state}")
            elif not self._autostart:
                start = self.resolve_service_name("~/start")
                self.log.info(
                    f"The floor within {state} m of the robot is out of sight. Starting asserts that it"
                    f" is clear: ros2 service call {start} std_srvs/srv/Trigger"
                )
            self._announced = state

    def _stop(self, reason: str, repeats: int = STOP_REPEATS) -> None:
        if self._trips:
            self._trips = None
            self._wheels.stop(repeats)
            self._report(replace(self._progress, phase="stopped", reason=reason))

    def _report(self, progress: Progress) -> None:
        if progress.reason:
            self.log.warning(f"Stopped: {progress.reason}")
        elif progress.phase == "outward" and self._progress.phase != "outward":
            self.log.info(f"Trip {progress.completed + 1} of up to {progress.trips}")
        if progress != self._progress:
            self._progress = progress
            self._progress_publisher.publish(progress.message(self._bearings.stamp))
