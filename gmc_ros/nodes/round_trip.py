"""The round_trip node: drives round trips, explores or goes to a goal, and stops whenever it should."""

import signal
import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from gmc_ros.behavior.driver import PATIENCE, Driver
from gmc_ros.behavior.navigation import Exploration, PointNav
from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.errors import GmcError
from gmc_ros.nodes.base import BaseNode, QuickExecutor, latched
from gmc_ros.nodes.bearings import Bearings
from gmc_ros.nodes.conversions import Progress
from gmc_ros.nodes.hazards import Hazards
from gmc_ros.nodes.wheels import STOP_REPEATS, WATCH_PERIOD, Wheels
from gmc_ros.storage.messages import frame_name, planar_pose

MAX_USEFUL_TRIPS = 8
PLANNING_WAIT = 0.04  # seconds for which the control loop waits for a plan, before the robot rests for it
TASKS = ("trips", "explore")


class RoundTrip(BaseNode):
    node_name, executor_type = "round_trip", QuickExecutor
    # Suspended, it would leave a base driving on its last command.
    end_signals = (*BaseNode.end_signals, signal.SIGTSTP)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._settings = settings = self.robot_settings()
        self._count = self.parameter("trips", 0)
        if self._count < 0:
            raise GmcError(f"trips is {self._count}: ask for one or more, or 0 for as many as help")
        self._autostart = self.parameter("autostart", False)
        if (task := self.parameter("task", "trips")) not in TASKS:
            raise GmcError(f"task is '{task}': choose {' or '.join(TASKS)}")
        self._autostarted_task = task
        self._driver: Driver | None = None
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
        self.create_service(Trigger, "~/start", partial(self._on_start, "trips"))
        self.create_service(Trigger, "~/explore", partial(self._on_start, "explore"))
        self.create_service(Trigger, "~/cancel", self._on_cancel)
        # Plain goal_pose is Nav2's too, so it is heard only where the settings name it.
        for topic in {
            self.resolve_topic_name(name) for name in ("~/goal_pose", settings.topics.goal) if name
        }:
            self.create_subscription(PoseStamped, topic, self._on_goal, 1)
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
        if isinstance(trips := self._driver, RoundTrips) and not self._count:
            self.log.info("More trips would not help: this one is the last")
            trips.trips = trips.completed + 1

    def _on_start(self, task: str, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        driving, count = self._settings.driving, self._count or MAX_USEFUL_TRIPS
        if refusal := self._start(RoundTrips(count, driving) if task == "trips" else Exploration(driving)):
            return Trigger.Response(success=False, message=f"Not started: {refusal}")
        message = f"Driving up to {count} round trip(s)" if task == "trips" else "Exploring"
        return Trigger.Response(success=True, message=message)

    def _on_goal(self, message: PoseStamped) -> None:
        goal, frame = planar_pose(message.pose), self._settings.frames.map
        refusal: str | None
        if goal is None or frame_name(message.header.frame_id) != frame:
            refusal = f"a goal must be a valid pose in the frame '{frame}'"
        elif isinstance(self._driver, PointNav):
            self._driver.goal, refusal = goal, None
        else:
            refusal = self._start(PointNav(goal, self._settings.driving))
        if refusal and self._driver:
            self.log.warning(f"The goal is ignored: {refusal}")
        elif refusal:
            self._report(Progress("refused", reason=refusal))

    def _start(self, driver: Driver) -> str | None:
        """Returns why not, if it does not."""
        if not (refusal := "the robot is already under way" if self._driver else self._refusal()):
            self._driver, driver.planning_wait = driver, PLANNING_WAIT
            self._autostart, self._drove_at = False, time.monotonic()
            self._report(_progress_of(driver))
        return refusal

    def _on_cancel(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        message, self._autostart = "Stopped" if self._driver else "The robot was not driving", False
        self._stop("cancelled")
        return Trigger.Response(success=True, message=message)

    def _drive(self) -> None:
        driver, bearings = self._driver, self._bearings
        if not driver or bearings.missing():
            return
        if not self._wheels.is_moving:
            driver.pause()
        self._drove_at, self._wheels.clock_offset = time.monotonic(), bearings.clock_offset
        try:
            self._wheels.drive(driver.command(bearings.situation()), bearings.odometry_patience)
        except GmcError as error:
            self._stop(str(error))
            return
        self._report(_progress_of(driver))
        if driver.is_done:
            self._driver = None
            self._wheels.stop()

    def _watch(self) -> None:
        if self._adapter_died:
            self._adapter_died = self._autostart = False
            self._stop("the adapter has died")
        if self._driver and (missing := self._bearings.missing()):
            if time.monotonic() - self._drove_at > PATIENCE:
                self._stop(missing)
            elif self._wheels.is_moving:
                self._wheels.stop()

    def _review(self) -> None:
        """What needs the ROS graph, which is too slow to ask at every step."""
        if self._driver and (problems := self._hazards.problems()):
            self._stop(problems[0])
        problem = self._bearings.missing() if self._driver else self._refusal()
        if self._autostart and not problem:
            self._on_start(self._autostarted_task, Trigger.Request(), Trigger.Response())
        self._diagnostics.publish(self.diagnose("driving", problem, self._progress.phase, {}))

    def _announce(self) -> None:
        """Whenever it changes: why it cannot start, or else how to start it."""
        state = self._refusal() or round(self._bearings.blind_radius or 0, 1)
        if not self._driver and state != self._announced:
            if isinstance(state, str):
                self.log.warning(f"Not ready to drive: {state}")
            elif not self._autostart:
                start = self.resolve_service_name("~/start")
                self.log.info(
                    f"The floor within {state} m of the robot is out of sight. Starting, exploring or"
                    f" sending a goal asserts that it is clear: ros2 service call {start}"
                    " std_srvs/srv/Trigger"
                )
            self._announced = state

    def _stop(self, reason: str, repeats: int = STOP_REPEATS) -> None:
        if driver := self._driver:
            self._driver = None
            self._wheels.stop(repeats)
            self._report(replace(self._progress, phase=driver.stopped_phase, reason=reason))

    def _report(self, progress: Progress) -> None:
        if progress.reason:
            self.log.warning(f"{progress.phase.capitalize()}: {progress.reason}")
        elif progress.phase == "outward" != self._progress.phase:
            self.log.info(f"Trip {progress.completed + 1} of up to {progress.trips}")
        elif not progress.trips and progress.phase != self._progress.phase:
            self.log.info(progress.phase.capitalize())
        if progress.reason or progress != self._progress:
            self._progress = progress
            self._progress_publisher.publish(progress.message(self._bearings.stamp))


def _progress_of(driver: Driver) -> Progress:
    return Progress(driver.phase, driver.completed, driver.trips, driver.step, driver.reason)
