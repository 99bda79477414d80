"""Exploration and driving to a goal: the local policy that follows a planner's routes."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from gmc_ros.behavior.chart import Chart, merged
from gmc_ros.behavior.driver import LEAST_ROOM, Driver, Script
from gmc_ros.behavior.moves import STEP, STOP, TURN, TURNS, Move
from gmc_ros.behavior.planner import Planner, Route
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import RESOLUTION
from gmc_ros.settings import Driving

# Beyond the robot's radius. A plan leaves more than a step needs, as steps are coarser than cells.
PLANNED_ROOM = LEAST_ROOM + 0.02
LOOK_AHEAD = 0.9  # metres along each heading, over which its gain is judged
# In metres of that gain. It holds the course against small gains, and never against a way that leads back.
TURN_COSTS = np.interp(np.abs(TURNS), [0, 3, 18], [0, 0.065, 0.095])
STEPS_PER_PLAN = 4  # forward
AT_LOOKOUT, AT_GOAL, GOAL_TOLERANCE = 0.1, 0.05, 0.2  # metres
ATTEMPTS = 2  # at a goal: floor that was written off as hidden may show from where the first one ended
PLACE, MAX_PLANS = 0.5, 60  # after this many plans from one square of this side, it gives up


class Navigator(Driver):
    def __init__(self, driving: Driving) -> None:
        super().__init__(driving)
        self._planner = Planner()
        self._planned_at = -np.inf
        self._plans = Counter[tuple]()

    def _plan(
        self, choose: Callable[[Chart], Route | None], room: float, goal: np.ndarray | None = None
    ) -> Script[Route | None]:
        while True:
            if self._jumped_at > self._planned_at:
                self._planner.forget()
            now, self._planned_at = self.now, self.now.stamp
            whole = merged(
                now.maps, self._starts[0], self._driving.max_distance, now.pose if goal is None else goal
            )
            chart = partial(Chart, whole, now.pose, self._starts, self._asserted_radius, self._driving, room)
            route = yield from self._think(lambda: choose(chart()))  # noqa: B023
            if self._jumped_at <= self._planned_at:
                return route

    def _is_plan_current(self) -> bool:
        return self._jumped_at <= self._planned_at

    def _follow(self, route: Route) -> Script[bool]:
        """Until it is time to plan again. Returns whether the robot is at the route's end."""
        self._plans[place := tuple(self.now.pose[:2] // PLACE)] += 1
        if self._plans[place] > MAX_PLANS:
            raise GmcError("every route leads back to the same place: move the robot into the open")
        is_look = len(route.end) == 3
        for count in range(STEPS_PER_PLAN):
            if (left := self._left(route)) < (AT_LOOKOUT if is_look else AT_GOAL):
                break
            stepped = yield from self._advance(route)
            # A turn shifts the robot, so trying to do better than the last step would never end.
            if left <= STEP:
                break
            if not stepped:
                if not count and self._is_worth_following(route):
                    self._planner.bar(route.costs.descent(self.now.pose)[:5][-1])
                return False
        else:
            return False
        if is_look:
            yield from self._face(route.end[2], route)
            if self._is_worth_following(route):
                yield from self._look()
                self._planner.note_look(route)
        return True

    def _left(self, route: Route) -> float:
        return float(np.hypot(*(route.end[:2] - self.now.pose[:2]))) - AT_GOAL

    def _is_worth_following(self, route: Route) -> bool:
        return self._is_plan_current() and not route.is_outdated(self.now.maps.nearby)

    def _advance(self, route: Route) -> Script[bool]:
        """Turns to where a step gains most, and takes it. Returns whether there was such a step."""
        least = STEP if self._left(route) > STEP else RESOLUTION
        refused: list[float] = []  # headings that looked free until the robot faced them
        while self._is_worth_following(route):
            if (turns := self._best_turns(route, least, refused)) is None:
                break
            yield from self._take_turns(turns, route)
            if not self._is_worth_following(route):
                break
            if (run := float(self._safe_run(self._heading, LEAST_ROOM))) >= least:
                self.step += 1
                distance = min(STEP, run, self._left(route))
                return (yield from self._forward(Move(distance))) > 0
            refused.append(self._heading)
        return False

    def _best_turns(self, route: Route, least: float, refused: list[float]) -> int | None:
        headings = self._heading + TURN * TURNS
        runs = self._hopeful_run(headings, LEAST_ROOM)
        gains = route.gains(
            self.now.pose, headings, runs, (least, min(LOOK_AHEAD, max(self._left(route), least)))
        )
        is_refused = np.abs(se2.wrap(headings[:, None] - np.array(refused))) < TURN / 2
        usable, scores = (gains[0] > 0) & ~is_refused.any(axis=1), gains.mean(axis=0) - TURN_COSTS
        return int(TURNS[usable][scores[usable].argmax()]) if usable.any() else None

    def _take_turns(self, turns: int, route: Route | None) -> Script[None]:
        """Ends early if what comes into view on the way outdates the route."""
        before, side = self.step, int(np.sign(turns))
        for velocity in self._turn(Move(turns=turns)):
            left = int(abs(self._heading - self.now.pose[2]) / TURN)
            if route and left and not self._is_worth_following(route):
                self._heading -= side * left * TURN
                turns -= side * left
            self.step = before + max(abs(turns) - left, 1)
            yield velocity
        self.step = before + abs(turns)

    def _face(self, heading: float, route: Route | None = None) -> Script[None]:
        """Counted in whole turns of 10°; under half of one is left."""
        angle = float(se2.wrap(np.array(heading - self._heading)))
        turns = round(angle / TURN)
        self._heading += (angle - turns * TURN) * bool(turns)
        yield from self._take_turns(turns, route)

    def _look(self) -> Script[None]:
        began = self.now.stamp
        while self.now.maps.stamp <= began:
            yield STOP


class Exploration(Navigator):
    phase = "exploring"  # then "finished"

    def _run(self) -> Script[None]:
        while route := (yield from self._plan(self._planner.to_frontier, PLANNED_ROOM)):
            yield from self._follow(route)
        self.phase = "finished"


class PointNav(Navigator):
    """`goal` is a point or a pose in the map, and may be replaced on the way."""

    phase = "navigating"  # then "arrived" or "unreachable"
    stopped_phase = "abandoned"

    def __init__(self, goal: np.ndarray, driving: Driving) -> None:
        super().__init__(driving)
        self.goal = self._planned_goal = goal

    def _is_plan_current(self) -> bool:
        return super()._is_plan_current() and self.goal is self._planned_goal

    def _run(self) -> Script[None]:
        while self.phase == "navigating":
            goal = self._planned_goal = self.goal
            failure = yield from self._approach(goal)
            if goal is self.goal and not failure and len(goal) == 3:
                yield from self._face(goal[2])
            if goal is self.goal:
                self.phase, self.reason = "unreachable" if failure else "arrived", failure

    def _approach(self, goal: np.ndarray) -> Script[str]:
        """Returns why it failed, if it did."""
        if np.linalg.norm(goal[:2] - self._starts, axis=1).max() > self._driving.max_distance:
            return "the goal is further than driving.max_distance allows"
        choose = partial(self._planner.to_goal, goal=goal)
        for _ in range(ATTEMPTS):
            self._planner.forget()
            self._plans.clear()
            while goal is self.goal and (route := (yield from self._plan(choose, PLANNED_ROOM, goal))):
                if (yield from self._follow(route)) and len(route.end) == 2:
                    break
            if np.hypot(*(goal[:2] - self.now.pose[:2])) < GOAL_TOLERANCE:
                return ""
            yield from self._look()
        return "no way to the goal has room for the robot, on floor that it can see"
