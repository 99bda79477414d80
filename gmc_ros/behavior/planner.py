"""Chooses where to go next: to a view of the frontier, or towards a goal. It remembers what failed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gmc_ros.behavior.chart import Chart, Field
from gmc_ros.behavior.lookouts import Sight
from gmc_ros.behavior.moves import STEP, TURN
from gmc_ros.behavior.surroundings import distance_to, within
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import NO_POINTS, RESOLUTION, UNKNOWN, Occupancy

UNKNOWN_TRANSPARENCY = 0.93  # per cell
MISSED_WORTH, MAX_MISSES = 0.3, 2  # of a cell that a look failed to show; after this many, it is solid
MOSTLY = 0.6  # the share of what a route seeks that outdates it once seen
BARRED_RADIUS = 0.12
LEAST_FRONTIER, LEAST_GLIMPSE = 0.08, 0.002  # m² that make a look worth it: exploring, and on the way
OVERHEAD = 12  # steps; the more, the further it goes for a larger frontier
UNSEEN_SPEED = 0.4  # floor that may not be there is worth a detour
TIGHT_SPEED = 0.1  # a gap that was mapped from afar may prove wide enough from near by
STRETCH = 15  # cells of the way ahead that one look is to clear
MAX_WAYS = 50  # that are tried in one plan, while no look would show them
# In metres of detour: e times as much of the way shown; a metre driven before it is known; a radian turned.
GAIN_WEIGHT, TRAVEL_WEIGHT, TURN_WEIGHT = 0.3, 0.2, 0.15
GOAL_SLACK = 0.35  # metres by which a goal is moved out of an obstacle that may be mapped too large

Merit = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # of looks, by their gains and travel


@dataclass(frozen=True)
class Route:
    costs: Field  # to its end
    end: np.ndarray  # with a heading, if it ends in a look
    sought: np.ndarray = field(default_factory=lambda: NO_POINTS)  # unknown floor that the look is to show

    def gains(
        self, pose: np.ndarray, headings: np.ndarray, runs: np.ndarray, span: tuple[float, float]
    ) -> np.ndarray:
        """What driving straight on would save, by distance within `span` and by heading."""
        ranges = np.arange(span[0], span[1] + RESOLUTION, RESOLUTION)[:, None]
        directions = np.stack([np.cos(headings), np.sin(headings)], axis=1)
        costs = self.costs.at(pose[:2] + ranges[..., None] * directions)
        here = np.nan_to_num(self.costs.at(self.costs.foothold(pose)), posinf=0)
        return np.maximum(here - costs, 0) * (ranges <= runs)

    def is_outdated(self, nearby: Occupancy) -> bool:
        """Whether most of what it seeks has been seen on the way."""
        offsets = (self.sought - nearby.origin) / RESOLUTION
        inside = np.all((offsets >= 0) & (offsets < nearby.cells.T.shape), axis=1)
        seen = inside & (nearby.cells[nearby.index(self.sought)] != UNKNOWN)
        return bool(seen.sum() > MOSTLY * len(self.sought))


class Planner:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._looks, self._missed, self._barred = np.zeros((0, 3)), NO_POINTS, NO_POINTS

    def note_look(self, route: Route) -> None:
        """Whatever of it stays unknown is hidden by something that the map lacks."""
        self._looks = np.concatenate([self._looks, route.end[None]])
        self._missed = np.concatenate([self._missed, route.sought])

    def bar(self, place: np.ndarray) -> None:
        """The driver could not get there, though the chart says that it can."""
        self._barred = np.concatenate([self._barred, place[None, :2]])

    def to_frontier(self, chart: Chart, overhead: float = OVERHEAD) -> Route | None:
        """To the look that shows most unknown floor per step."""
        worth = (chart.clearance > chart.radius) * MISSED_WORTH ** self._misses(chart)
        return self._to_lookout(chart, worth, LEAST_FRONTIER, partial(_merit_per_step, chart.pose, overhead))

    def to_goal(self, chart: Chart, goal: np.ndarray) -> Route | None:
        """Plans as if unknown floor were free, and goes as far as it takes to see whether it is."""
        doubtful = UNSEEN_SPEED * chart.open + TIGHT_SPEED * chart.tight
        for _ in range(MAX_WAYS):
            hopeful = doubtful * (distance_to(self._hidden(chart)) >= chart.radius)
            speed = self._speed(chart) * np.where(chart.safe, 1, hopeful)
            ends = chart.occupancy.centres(
                (speed > 0) & chart.open & within(chart.occupancy, goal, GOAL_SLACK)
            )
            if not len(ends):
                return None
            end = ends[np.linalg.norm(ends - goal[:2], axis=1).argmin()]
            if np.isinf((to_go := chart.march(end, speed)).at(chart.pose)):
                return None
            way = to_go.descent(chart.pose)
            if not len(unsure := way[~chart.safe[to_go.index(way)]]):
                # A way may pass between cells that touch only at a corner, which the solver does not.
                surely = chart.march(end, speed * chart.safe)
                return Route(surely if np.isfinite(surely.at(chart.pose)) else to_go, end)
            aside = np.where(chart.known == 0, chart.distance_from(unsure[:STRETCH]), np.inf)
            on_way, merit = aside < chart.radius, partial(_merit_on_way, chart.pose, to_go)
            route = self._to_lookout(chart, on_way, LEAST_GLIMPSE, merit)
            # Floor beside the way may hold the place from which the way can be seen.
            beside = aside < chart.blind_radius + chart.radius
            if route := route or self._to_lookout(chart, beside, LEAST_FRONTIER / 4, merit):
                return route
            if chart.tight[to_go.index(unsure[:STRETCH])].any():
                doubtful = UNSEEN_SPEED * chart.open
            else:
                self._missed = np.concatenate([self._missed, *[chart.occupancy.centres(on_way)] * MAX_MISSES])
        return None

    def _to_lookout(self, chart: Chart, worth: np.ndarray, least: float, merit: Merit) -> Route | None:
        unknown = chart.occupancy.cells == UNKNOWN
        solid = (chart.clearance <= RESOLUTION) | self._hidden(chart)
        transparency = np.where(chart.known > 0, 1, UNKNOWN_TRANSPARENCY) * ~solid
        sight = Sight(chart.occupancy, transparency.astype(np.float32), chart.blind_radius)
        worth, speed = worth * (unknown & ~solid), self._speed(chart) * chart.safe
        travel = chart.march(chart.pose, speed)
        for looks, gains in sight.lookouts(chart.pose, travel, worth, self._looks):
            if (good := gains > least).any():
                look = looks[good][np.argmax(merit(looks[good], gains[good], travel.at(looks[good])))]
                sought = chart.occupancy.centres(sight.shown(look) & (worth > 0))
                return Route(chart.march(look, speed), look, sought)
        return None

    def _misses(self, chart: Chart) -> np.ndarray:
        misses = np.zeros(chart.safe.shape, int)
        np.add.at(misses, chart.occupancy.index(self._missed), 1)
        return misses

    def _hidden(self, chart: Chart) -> np.ndarray:
        return (chart.known == 0) & (self._misses(chart) >= MAX_MISSES)

    def _speed(self, chart: Chart) -> np.ndarray:
        underfoot = within(chart.occupancy, chart.pose, BARRED_RADIUS)
        return chart.speed * (underfoot | (chart.distance_from(self._barred) > BARRED_RADIUS))


def _merit_per_step(
    pose: np.ndarray, overhead: float, looks: np.ndarray, gains: np.ndarray, travel: np.ndarray
) -> np.ndarray:
    return gains / (overhead + travel / STEP + _turning(pose, looks) / TURN)


def _merit_on_way(
    pose: np.ndarray, to_go: Field, looks: np.ndarray, gains: np.ndarray, travel: np.ndarray
) -> np.ndarray:
    effort = (1 + TRAVEL_WEIGHT) * travel + to_go.at(looks) + TURN_WEIGHT * _turning(pose, looks)
    return GAIN_WEIGHT * np.log(gains) - effort


def _turning(pose: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """About how many radians the robot turns, to get to each look and to face its way."""
    offsets = looks[:, :2] - pose[:2]
    bearings = np.where(np.hypot(*offsets.T) > STEP, np.arctan2(offsets[:, 1], offsets[:, 0]), pose[2])
    return np.abs(se2.wrap(bearings - pose[2])) + np.abs(se2.wrap(looks[:, 2] - bearings))
