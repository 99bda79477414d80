"""The whole map as a planner reads it: where the robot may go, and how soon, by fast marching."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from eikonalfm import fast_marching

from gmc_ros.behavior.driver import Maps
from gmc_ros.behavior.surroundings import Surroundings, distance_to, within
from gmc_ros.mapping.grid import NEIGHBOURS, RESOLUTION, UNKNOWN, Occupancy
from gmc_ros.settings import Driving

MARGIN = 1.0  # metres of unknown floor around the map, so that a way may lead beyond it
COMFORT, CRAMPED_SPEED = 0.2, 0.6  # over these metres to spare, a way's speed rises from this share to 1
ESCAPE = 0.3  # metres within which a robot that has too little room may go on with as little
NEVER = 1000.0  # metres; no way is this long
NEARBY = RESOLUTION * np.array(sorted(product(range(-3, 4), repeat=2), key=lambda cell: np.dot(cell, cell)))
AROUND = NEARBY[:9]


@dataclass(frozen=True)
class Field(Occupancy):
    """Each cell's cost from one place, in metres of open floor; infinite where there is no way."""

    def at(self, points: np.ndarray) -> np.ndarray:
        return self.cells[self.index(points)]

    def foothold(self, place: np.ndarray) -> np.ndarray:
        """The nearest place that has a way, as a turn can carry the robot a little off it."""
        points = self.origin + RESOLUTION * (np.array(self.index(place)[::-1]) + 0.5) + NEARBY
        return points[np.isfinite(self.at(points)).argmax()]

    def descent(self, start: np.ndarray) -> np.ndarray:
        """The cheapest way from `start` to the field's source."""
        way = [self.foothold(start)]
        while (costs := self.at(way[-1] + AROUND)).min() < self.at(way[-1]):
            drops = (self.at(way[-1]) - costs) / np.maximum(np.hypot(*AROUND.T), RESOLUTION)
            way.append(way[-1] + AROUND[drops.argmax()])
        return np.array(way)


class Chart(Surroundings):
    def __init__(
        self,
        occupancy: Occupancy,
        pose: np.ndarray,
        starts: np.ndarray,
        blind_radius: float,
        driving: Driving,
        room: float,
    ) -> None:
        """`room` is what the robot keeps from obstacles, beyond its radius."""
        super().__init__(occupancy, starts, blind_radius)
        self.pose, self.radius = pose, driving.radius + RESOLUTION / 2  # kept from unknown floor
        here, near = occupancy.index(pose), within(occupancy, pose, ESCAPE)

        def has(field: np.ndarray, least: float) -> np.ndarray:
            return (field >= least) | (near & (field >= field[here]))

        tethered = within(occupancy, starts, driving.max_distance) | near
        self.open = has(self.clearance, driving.radius + room) & tethered  # if what is unknown is free
        self.tight = (self.clearance > driving.radius - RESOLUTION) & tethered & ~self.open
        self.safe = self.open & has(self.known, self.radius)
        spare = np.clip((self.clearance - driving.radius - room) / COMFORT, 0, 1)
        self.speed = 1 - (1 - CRAMPED_SPEED) * (1 - spare) ** 2

    def distance_from(self, points: np.ndarray) -> np.ndarray:
        marked = np.zeros_like(self.safe)
        marked[self.occupancy.index(points)] = True
        return distance_to(marked)

    def march(self, source: np.ndarray, speed: np.ndarray) -> Field:
        cell = tuple(map(int, self.occupancy.index(source)))
        return Field(travel_costs(speed, cell, RESOLUTION), self.occupancy.origin)


def travel_costs(speed: np.ndarray, source: tuple[int, ...], cell_size: float) -> np.ndarray:
    """The solver knows no walls, so they are made slow: only their rims, or its sums lose all digits."""
    passable = speed > 0
    walls = np.where(cv2.dilate(passable.view(np.uint8), NEIGHBOURS), cell_size / (2 * NEVER), 1)
    costs = fast_marching(np.where(passable, speed, walls), source, (cell_size, cell_size), 1)
    return np.where(passable & (costs < NEVER), costs, np.inf)


def merged(maps: Maps, start: np.ndarray, reach: float, goal: np.ndarray) -> Occupancy:
    """The whole map under the newer one nearby, widened to hold `goal`, and cut at `reach` from `start`."""
    layers = maps.whole(), maps.nearby
    corners = [np.rint(layer.origin / RESOLUTION).astype(int) for layer in layers]
    spans = [np.array([low, low + layer.cells.T.shape]) for layer, low in zip(layers, corners, strict=True)]
    bounds = np.concatenate([*spans, [goal[:2] / RESOLUTION]])
    limits = (start[:2] + np.array([[-reach], [reach]])) / RESOLUTION
    extent = np.clip([bounds.min(axis=0), bounds.max(axis=0)], *limits)
    low, high = np.rint(extent + np.array([[-MARGIN], [MARGIN]]) / RESOLUTION).astype(int)
    cells = np.full((high - low)[::-1], UNKNOWN, np.int8)
    for layer, span in zip(layers, spans, strict=True):
        shared = np.clip(span, low, high)
        cells[_window(shared - low)] = layer.cells[_window(shared - span[0])]
    return Occupancy(cells, low * RESOLUTION)


def _window(corners: np.ndarray) -> tuple[slice, slice]:
    return slice(*corners[:, 1]), slice(*corners[:, 0])
