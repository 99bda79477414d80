"""Drives out clear of obstacles, turns 180°, and replays the way back; a number of times."""

import numpy as np

from gmc_ros.behavior.driver import LEAST_ROOM, Driver, Script
from gmc_ros.behavior.moves import STEP, STOP, TURN, TURNS, Move
from gmc_ros.behavior.surroundings import appeal
from gmc_ros.geometry import se2
from gmc_ros.settings import Driving

TURN_COST = 0.07  # in metres of new ground, per 10°
OUTWARD_ROOM = 0.17  # beyond the robot's radius; it leaves room for the drift of the way back
SIDESTEPS = np.radians([0, 10, -10, 20, -20, 30, -30])


class RoundTrips(Driver):
    phase = "outward"  # then "turning" and "returning" on each trip, and "finished"

    def __init__(self, trips: int, driving: Driving, seed: int = 0) -> None:
        super().__init__(driving)
        self.trips, self.completed = trips, 0
        self._rng = np.random.default_rng(seed)
        self._visited: list[np.ndarray] = []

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
        moves: list[Move] = []
        blocked: list[float] = []  # headings tried from this spot
        while (left := self._steps_allowed(moves) - self.step) > 0:
            self._visited.append(self.now.pose[:2])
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
        tried = np.abs(se2.wrap(headings[:, None] - np.array(blocked))) < 1.5 * TURN
        return int(TURNS[np.argmax(scores - 100 * tried.sum(axis=1))])
