"""Drives out towards the frontier, turns 180°, and replays the way back; a number of times."""

from functools import partial

import numpy as np

from gmc_ros.behavior.driver import LEAST_ROOM, Script
from gmc_ros.behavior.moves import STEP, STOP, TURN, TURNS, Move
from gmc_ros.behavior.navigation import Navigator
from gmc_ros.behavior.planner import Route
from gmc_ros.behavior.surroundings import appeal
from gmc_ros.geometry import se2
from gmc_ros.settings import Driving

TURN_COST = 0.07  # in metres of new ground, per 10°
OUTWARD_ROOM = 0.17  # beyond the robot's radius; it leaves room for the drift of the way back
# The wheels are calibrated by distance, so a trip goes further than the explorer would for a larger frontier.
OVERHEAD = 60
PULL, PULL_RANGE = (
    1.5,
    1.5,
)  # metres of new ground for each metre towards the frontier, and for up to how many
AT_FRONTIER = 0.5  # metres from its lookout
SIDESTEPS = np.radians([0, 10, -10, 20, -20, 30, -30])


class RoundTrips(Navigator):
    phase = "outward"  # then "turning" and "returning" on each trip, and "finished"

    def __init__(self, trips: int, driving: Driving) -> None:
        super().__init__(driving)
        self.trips = trips
        self._rng = np.random.default_rng(0)
        self._visited: list[np.ndarray] = []
        self._route: Route | None = None  # to the explorer's frontier, while there is one

    def _run(self) -> Script[None]:
        while self.completed < self.trips:
            self._heading = self.now.pose[2]
            moves = yield from self._drive_out()
            self.phase, self.step = "turning", 0
            # Turning each way in turn reveals both left and right errors.
            yield from self._turn(Move(turns=18 if self.completed % 2 == 0 else -18))
            yield from self._drive_back(moves)
            self.completed += 1
        self.phase, self.step = "finished", 0

    def _drive_out(self) -> Script[list[Move]]:
        self.phase, self.step = "outward", 0
        yield from self._choose_frontier()
        moves: list[Move] = []
        blocked: list[float] = []  # headings tried from this spot
        while (left := self._steps_allowed(moves) - self.step) > 0:
            self._visited.append(self.now.pose[:2])
            if (route := self._route) and not self._is_worth_following(route):
                yield from self._choose_frontier()
            elif route and np.hypot(*(route.end - self.now.pose)[:2]) < AT_FRONTIER:
                self._planner.note_look(route)
                yield from self._choose_frontier()
            can_go = self._safe_run(self._heading, OUTWARD_ROOM) > STEP
            if not can_go:
                blocked.append(self._heading)
            just_turned = bool(moves and moves[-1].turns)
            turns = 0 if can_go and just_turned else self._choose_turns(blocked)
            if turns:
                moves.append(Move(turns=int(np.clip(turns, -left, left))))
                yield from self._turn(moves[-1])
            else:
                moves.append(Move((yield from self._forward(Move(STEP)))))
                blocked.clear()
            self.step += moves[-1].steps
        return moves

    def _choose_frontier(self) -> Script[None]:
        self._route = yield from self._plan(
            partial(self._planner.to_frontier, overhead=OVERHEAD), OUTWARD_ROOM
        )

    def _steps_allowed(self, moves: list[Move]) -> int:
        """A way out that was nearly all turning would say little about distance, so it gets more."""
        steps = self._driving.steps
        return steps if sum(move.distance for move in moves) >= STEP * steps / 3 else steps * 3 // 2

    def _drive_back(self, moves: list[Move]) -> Script[None]:
        """Ends early if the way is blocked: the part that was driven still teaches."""
        self.phase, self.step = "returning", 0
        for move in reversed(moves):
            if move.turns:
                yield from self._turn(move.mirrored())
            else:
                clear = self._safe_run(self._heading + SIDESTEPS, LEAST_ROOM) > move.distance
                if not clear.any():
                    break
                yield from self._forward(move, SIDESTEPS[clear.argmax()])
            self.step += move.steps
        yield STOP

    def _choose_turns(self, blocked: list[float]) -> int:
        headings = self._heading + TURN * TURNS
        runs = self._hopeful_run(headings, OUTWARD_ROOM)
        scores = appeal(self.now.pose, headings, runs, np.array(self._visited)) - TURN_COST * np.abs(TURNS)
        scores += self._rng.normal(0, 0.1, len(TURNS)) + 0.3 * (TURNS == 0) - 10 * (runs < 2 * STEP)
        if self._route:
            scores += PULL * self._route.gains(self.now.pose, headings, runs, (STEP, PULL_RANGE)).max(axis=0)
        tried = np.abs(se2.wrap(headings[:, None] - np.array(blocked))) < 1.5 * TURN
        return int(TURNS[np.argmax(scores - 100 * tried.sum(axis=1))])
