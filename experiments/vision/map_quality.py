"""How well a map holds the obstacles that its camera had in sight."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from gmc_ros.localization.calibration import Calibration
from gmc_ros.mapping.grid import FREE, OCCUPIED, RESOLUTION, Grid, Occupancy
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.view import LocalView
from gmc_ros.perception.vision import shrink
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.walks import Walk
from sim_bridge.world import World

TOLERANCE = 0.1 + 1e-6


def true_view(world: EmbeddedWorld, pose: np.ndarray, camera: Camera) -> LocalView:
    _, floor = world.labelled_color(pose, camera)
    return FloorEdge.from_probability(shrink(floor.astype(np.float32)), camera).view()


def true_poses(walk: Walk) -> np.ndarray:
    """Of the keyframes, in the world."""
    return Calibration().keyframe_poses(walk.record, walk.truth)


def true_map(world: World, start: np.ndarray) -> Occupancy:
    """Which cells hold an obstacle, in the frame of `start`."""
    side = round(2 * np.linalg.norm(np.ptp(world.plan.centres, axis=(0, 1))) / RESOLUTION)
    grid = Occupancy(np.ones((side, side), bool), np.full(2, -side * RESOLUTION / 2))
    clearance = world.plan.clearance[world.plan.cells(se2.apply(start, grid.centres(grid.cells)))]
    return replace(grid, cells=clearance.reshape(side, side) < RESOLUTION * 0.75)


def ideal_map(world: EmbeddedWorld, walk: Walk) -> Occupancy:
    grid = Grid()
    for pose, keyframe in zip(true_poses(walk), walk.record.keyframes, strict=True):
        assert isinstance(keyframe.observation, FloorEdge)
        grid.insert(se2.between(walk.truth[0], pose), true_view(world, pose, keyframe.observation.camera))
    return grid.occupancy()


def tally(estimate: Occupancy, ideal: Occupancy, truth: Occupancy) -> np.ndarray:
    """Cells: mapped as obstacles, and rightly so; true obstacles seen, and found, and marked free."""
    mapped, seen = (each.centres(each.cells == OCCUPIED) for each in (estimate, ideal))
    seen = seen[truth.cells[truth.index(seen)]]
    right, found = (
        np.sum(KDTree(targets).query(points)[0] <= TOLERANCE)
        for points, targets in ((mapped, truth.centres(truth.cells)), (seen, mapped))
    )
    return np.array(
        [len(mapped), right, len(seen), found, np.sum(estimate.cells[estimate.index(seen)] == FREE)]
    )


def quality(tallies: np.ndarray) -> tuple[float, float]:
    """Over all walks: the obstacles' F1, and the share of seen obstacle cells that are marked free."""
    mapped, right, seen, found, freed = np.sum(tallies, axis=0)
    precision, recall = right / max(mapped, 1), found / seen
    return 2 * precision * recall / max(precision + recall, 1e-9), freed / seen
