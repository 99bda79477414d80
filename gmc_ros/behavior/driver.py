"""The safe driver that every task is built on: it turns and steps, over known floor and within its limits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gmc_ros.behavior.moves import STOP, TURN, TURN_TOLERANCE, Move, Velocity, drive_along, turn_towards
from gmc_ros.behavior.stalls import NO_PROGRESS, Stalls
from gmc_ros.behavior.surroundings import Surroundings
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import RESOLUTION, Occupancy
from gmc_ros.settings import Driving

LEAST_ROOM = 0.06  # beyond the robot's radius
TURN_ACCELERATION = 2.5
MAX_OVERSHOOT = 0.5  # metres beyond the greatest distance, which only a wrong pose or a runaway base reaches
PATIENCE = 10.0  # seconds for which the robot waits at rest for an input before it gives up
REST = 0.5  # seconds between a stall and the next attempt
# Metres and radians by which the pose moves at once: more than tracking does, and more than a closed loop.
JUMP, LEAP = (0.12, np.radians(5)), (2.0, np.radians(45))
CARRIED = "the mapper has found the robot somewhere else: was it carried?"

Result = TypeVar("Result")
Script = Generator[Velocity, None, Result]


@dataclass(frozen=True)
class Maps:
    stamp: float  # of the newest view in `nearby`
    nearby: Occupancy
    whole: Callable[[], Occupancy]  # may be older
    blind_radius: float


@dataclass(frozen=True)
class Situation:
    stamp: float
    pose: np.ndarray  # in the map; its yaw and the odometry's are unwrapped
    odometry: np.ndarray
    maps: Maps


class Driver(ABC):
    """Call `command` with each new pose. A task's script reads top to bottom, and yields velocities.

    The first call asserts that the floor is clear within the blind radius.
    """

    phase: str
    now: Situation
    stopped_phase = "stopped"  # after a fault or a cancel

    def __init__(self, driving: Driving) -> None:
        self.completed = self.trips = 0  # round trips
        self.step = 0  # of 0.25 m or 10°, within the phase
        self.is_done, self.reason = False, ""  # why the task failed, if it did
        self.planning_wait: float | None = None  # seconds for which `command` may wait for a plan
        self._driving, self._stalls = driving, Stalls()
        self._script = self._run()
        self._velocity = np.zeros(2)
        self._driven_time = 0.0  # which pauses do not add to
        self._resumes_at = self._jumped_at = -np.inf
        self._heading = 0.0  # the one aimed for, so that small overshoots do not add up
        self._step_start = np.zeros(3)
        # A jump may have corrected the start's place too, or only the robot's: both places bind.
        self._starts = np.zeros((0, 2))
        self._asserted_radius = 0.0
        self._surroundings: Surroundings | None = None

    @abstractmethod
    def _run(self) -> Script[None]: ...

    def command(self, now: Situation) -> Velocity:
        """Raises GmcError if the robot does not follow, or is not where it should be."""
        elapsed = self._take(now)
        if self._stalls.has_stalled(now.stamp, now.odometry, (self._velocity[0], self._velocity[1])):
            self._resumes_at = now.stamp + REST
        # After a jump, only a newer map is sure to agree with the pose.
        if now.stamp < self._resumes_at or now.maps.stamp < self._jumped_at:
            self.pause()
            return STOP
        self._driven_time += elapsed
        wanted = next(self._script, None)
        self.is_done, velocity = wanted is None, np.array(wanted or STOP)
        # Speeding up is limited; slowing down never waits.
        limit = np.abs(self._velocity) * (velocity * self._velocity > 0) + elapsed * np.array(
            [self._driving.acceleration, TURN_ACCELERATION]
        )
        self._velocity = np.clip(velocity, -limit, limit)
        return float(self._velocity[0]), float(self._velocity[1])

    @property
    def is_driving_forward(self) -> bool:
        return bool(self._velocity[0])

    def pause(self) -> None:
        """The robot was stopped for a moment, so it speeds up from rest again."""
        self._velocity = np.zeros(2)

    def _take(self, now: Situation) -> float:
        """Returns the seconds since the last situation."""
        if not len(self._starts):
            self.now, self._heading = now, now.pose[2]
            self._starts, self._asserted_radius = np.tile(now.pose[:2], (2, 1)), now.maps.blind_radius
        before, self.now = self.now, now
        if now.maps is not before.maps:
            self._surroundings = None
        expected = se2.compose(before.pose, se2.between(before.odometry, now.odometry))
        shift, swing = np.hypot(*(now.pose - expected)[:2]), now.pose[2] - expected[2]
        if shift > LEAP[0] or abs(se2.wrap(swing)) > LEAP[1]:
            # Where odometry froze while the base obeyed, the mapper may be the first to tell.
            raise GmcError(NO_PROGRESS if self._stalls.failures else CARRIED)
        if shift > JUMP[0] or abs(swing) > JUMP[1]:
            self._follow_jump(se2.compose(now.pose, se2.inverse(expected)))
        distance = np.linalg.norm(now.pose[:2] - self._starts, axis=1).max()
        if distance > self._driving.max_distance + MAX_OVERSHOOT:
            raise GmcError("the robot is further from its start than driving.max_distance allows")
        return min(now.stamp - before.stamp, 0.2)

    def _follow_jump(self, jump: np.ndarray) -> None:
        """The robot has not moved, so the move under way goes on over the same ground."""
        self._heading += jump[2]
        self._step_start = se2.compose(jump, self._step_start)
        self._starts = np.array([self._starts[0], se2.apply(jump, self._starts[1])])
        self._jumped_at, self._surroundings = self.now.stamp, None

    @property
    def surroundings(self) -> Surroundings:
        if self._surroundings is None:
            self._surroundings = Surroundings(self.now.maps.nearby, self._starts, self._asserted_radius)
        return self._surroundings

    def _safe_run(self, headings: np.ndarray | float, room: float) -> np.ndarray:
        radius = self._driving.radius
        runs = self.surroundings.safe_run(self.now.pose, np.asarray(headings), radius, radius + room)
        return np.minimum(runs, self._tether(headings))

    def _hopeful_run(self, headings: np.ndarray, room: float) -> np.ndarray:
        radius = self._driving.radius
        runs = self.surroundings.hopeful_run(self.now.pose, headings, radius, radius + room)
        return np.minimum(runs, self._tether(headings))

    def _tether(self, headings: np.ndarray | float) -> np.ndarray:
        """How far each heading leads before it leaves the circle about the start."""
        offset = se2.rotate(-np.asarray(headings)[..., None], self.now.pose[:2] - self._starts)
        chords = np.sqrt(np.maximum(self._driving.max_distance**2 - offset[..., 1] ** 2, 0))
        return np.min(chords - offset[..., 0], axis=-1)

    def _think(self, plan: Callable[[], Result]) -> Script[Result]:
        """In a thread: on a large map the robot rests, and its control loop runs on."""
        thinker = ThreadPoolExecutor(1)
        thought = thinker.submit(plan)
        thinker.shutdown(wait=False)
        wait([thought], self.planning_wait)
        while not thought.done():
            yield STOP
        return thought.result()

    def _turn(self, move: Move) -> Script[None]:
        began = self._driven_time
        self._heading += move.turns * TURN
        while (error := self._heading - self.now.pose[2]) * np.sign(move.turns) > TURN_TOLERANCE:
            self._check_time(began, move)
            yield turn_towards(error, self._driving)

    def _forward(self, move: Move, sidestep: float = 0.0) -> Script[float]:
        """Returns the distance driven, which is less than asked if something appeared ahead."""
        self._step_start, began = self.now.pose, self._driven_time
        # A step may end at the last free cell. If it had room beyond, no room means that something is new.
        had_room = self._safe_run(self._heading + sidestep, LEAST_ROOM) > move.distance + 2 * RESOLUTION
        while (driven := float(np.hypot(*(self.now.pose - self._step_start)[:2]))) < move.distance - 0.005:
            heading = self._heading + sidestep
            run = self._safe_run(heading, LEAST_ROOM)
            if run < move.distance - driven - RESOLUTION or (had_room and not run):
                yield STOP
                break
            self._check_time(began, move)
            yield drive_along(heading - self.now.pose[2], self._driving)
        # Beyond an overshoot, the excess is a correction of the pose and not ground to cover again.
        return min(driven, 1.2 * move.distance)

    def _check_time(self, began: float, move: Move) -> None:
        """For wheels that spin: then odometry moves, and only the mapper's pose does not."""
        if self._driven_time - began > move.time_limit(self._driving):
            raise GmcError(NO_PROGRESS)
