"""The tables in docs/navigation.md: python -m experiments.navigation TASK... --cache FOLDER --scene GLB

Every episode is seeded and cached in navigation/, so a run that was stopped resumes.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
from tqdm import tqdm

from experiments.datasets import SCENE_EVERY, Datasets
from experiments.evaluation import Training, cached, train
from experiments.tables import cell, one_core, print_table
from experiments.vision.tables import WORLDS, adapted
from gmc_ros.behavior.chart import travel_costs
from gmc_ros.behavior.driver import Driver
from gmc_ros.behavior.navigation import Exploration, PointNav
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.mapping.grid import RESOLUTION
from gmc_ros.pipeline import Pipeline
from gmc_ros.settings import Driving, Sensor
from sim_bridge.corruptions import CameraFaults
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.floor_plan import CELL, FloorPlan
from sim_bridge.offline import drive
from sim_bridge.robot import Robot, open_world

FIRST_HOUSE = 3000
MAX_STEPS = 1000
SEEN_RANGE = 3.2  # metres of depth
SUCCESS_RADIUS = 0.2
GOAL_CLEARANCE, LEAST_WAY = 0.3, 1.0


@dataclass(frozen=True)
class Row:
    label: str
    method: str
    episodes: dict[str, int]  # by task
    world: str = "clean"  # as experiments.vision.tables names them

    def calibration(self, data: Datasets) -> Calibration:
        if self.method == "none":
            return Calibration(LocalizationHead())
        if self.world != "clean":
            return adapted(data, WORLDS[self.world], "Ours")[0]
        return train(data, Training(self.method, TRIPS[self.method]))[0].calibration


TRIPS = {"fast": 5, "paper": 160}
FEW = {"exploration": 2, "pointnav": 12}
ROWS = [
    Row("`fast`", "fast", {"exploration": 8, "pointnav": 60}),
    Row("No adaptation", "none", FEW),
    Row("`paper`", "paper", FEW),
    Row("`fast`, speckle", "fast", FEW, "speckle"),
    Row("`fast`, low light", "fast", {"pointnav": 9}, "low-light"),
]
COLUMNS = {
    "exploration": {"ratio": "Ratio", "area": "Area (m²)", "floor": "Floor (m²)", "steps": "Steps"},
    "pointnav": {"success": "Success", "spl": "SPL", "shortest": "Shortest way (m)", "steps": "Steps"},
}


class Episode:
    def __init__(self, robot: Robot, pipeline: Pipeline, sensor: Sensor = "rgb") -> None:
        assert isinstance(robot.world, EmbeddedWorld)
        self._robot, self._plan, self._pipeline, self._sensor = robot, robot.world.plan, pipeline, sensor
        self._path = [robot.true_pose]
        self._gave_up = False
        self._touched = defaultdict[int, bool](bool)  # by step, for those that went forward

    def explore(self) -> dict[str, float]:
        explorer, plan = Exploration(Driving()), self._plan
        stride = round(RESOLUTION / CELL)
        explorable = plan.reachable[::stride, ::stride]
        seen = np.zeros_like(explorable)
        camera = self._robot.camera.resized(self._robot.camera.width // 2, self._robot.camera.height // 2)
        rays = camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None])
        for _ in self._steps(explorer):
            depth = self._robot.world.depth(self._robot.true_pose, camera)
            near = depth < SEEN_RANGE
            rows, columns = plan.cells(
                se2.apply(self._robot.true_pose, camera.position + rays[near] * depth[near, None])
            )
            seen[rows // stride, columns // stride] = True
        area, whole = (float(cells.sum() * RESOLUTION**2) for cells in (seen & explorable, explorable))
        return {"area": area, "ratio": area / whole, "floor": whole, **self._tally(explorer)}

    def reach(self, goal: np.ndarray) -> dict[str, float]:
        """The robot is told `goal` as seen from its start, where its map begins."""
        navigator = PointNav(se2.apply(se2.inverse(self._path[0]), goal), Driving())
        for _ in self._steps(navigator):
            pass
        distances = geodesic(self._plan, goal)
        shortest, left = (float(distances[self._plan.cells(self._path[end])]) for end in (0, -1))
        travelled = float(np.linalg.norm(np.diff(self._path, axis=0)[:, :2], axis=1).sum())
        success = float(navigator.phase == "arrived" and left <= SUCCESS_RADIUS)
        spl = success * shortest / max(travelled, shortest)
        return {"success": success, "spl": spl, "shortest": shortest, "left": left, **self._tally(navigator)}

    def _steps(self, driver: Driver) -> Iterator[None]:
        """Yields at the start and after each step. A robot that gives up stays where it is."""
        robot, collisions, step = self._robot, 0, -1
        try:
            for _ in drive(robot, self._pipeline, driver, self._sensor):
                if driver.is_driving_forward:
                    self._touched[driver.step] |= robot.collisions > collisions
                collisions = robot.collisions
                if driver.step > step or driver.is_done:
                    step = driver.step
                    self._path.append(robot.true_pose)
                    yield
                if driver.step > MAX_STEPS:
                    break
        except GmcError:
            self._gave_up = True

    def _tally(self, driver: Driver) -> dict[str, float]:
        steps = min(driver.step, MAX_STEPS)
        return {
            "steps": steps,
            "forward": len(self._touched),
            "collisions": sum(self._touched.values()),
            "gave up": self._gave_up,
        }


def geodesic(plan: FloorPlan, place: np.ndarray) -> np.ndarray:
    """The robot's true shortest way from each of the plan's cells."""
    return travel_costs(plan.reachable, tuple(map(int, plan.cells(place))), CELL)


def random_goal(plan: FloorPlan, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As Habitat draws them: nearly all that lie in a straight line from the start are left out."""
    way, straight = geodesic(plan, start), np.linalg.norm(plan.centres - start[:2], axis=-1)
    fit = (plan.clearance >= GOAL_CLEARANCE) & (way > LEAST_WAY) & np.isfinite(way)
    fit &= straight < Driving().max_distance
    detours = way[fit] / straight[fit]
    weights = np.where(detours < 1.1, 20 * (detours - 0.98) ** 2, 1)
    return rng.choice(plan.centres[fit], p=weights / weights.sum())


def run(data: Datasets, task: str, row: Row, index: int) -> dict[str, float]:
    """Every method gets the same house, start and goal for an index."""

    def drive_episode() -> bytes:
        seed = FIRST_HOUSE + index
        is_scene = data.scene and index % SCENE_EVERY == SCENE_EVERY - 1
        world = open_world(str(data.scene if is_scene else seed))
        robot = Robot(world, seed, faults=CameraFaults(corruption=WORLDS[row.world].corruption))
        episode = Episode(robot, Pipeline(row.calibration(data)))
        if task == "exploration":
            return json.dumps(episode.explore()).encode()
        goal = random_goal(world.plan, robot.true_pose, np.random.default_rng(seed))
        return json.dumps(episode.reach(goal)).encode()

    return json.loads(cached(data.cache / "navigation", (task, row.method, row.world, index), drive_episode))


def table(data: Datasets, task: str) -> list[list[str]]:
    lines = [["Method", "Episodes", *COLUMNS[task].values(), "Collisions", "Stopped by a fault"]]
    for row in (row for row in ROWS if task in row.episodes):
        indices = tqdm(range(row.episodes[task]), f"{task}: {row.label}", disable=None)
        results = list(map(partial(run, data, task, row), indices))
        values = {name: np.array([result[name] for result in results]) for name in results[0]}
        first, second, size, steps = (values[name] for name in COLUMNS[task])
        cells = [cell(first, 3), cell(second, 2), f"{size.mean():.1f}", f"{steps.mean():.0f}"]
        cells += [f"{values['collisions'].sum()} of {values['forward'].sum()}", str(values["gave up"].sum())]
        lines.append([row.label, str(len(results)), *cells])
    return lines


@click.command()
@click.argument("tasks", nargs=-1, required=True, type=click.Choice(list(COLUMNS)))
@click.option("--cache", type=Path, required=True, help="Keeps the drives, fits, episodes and tables.")
@click.option("--scene", type=click.Path(exists=True, path_type=Path), help="A .glb for one house in eight.")
def main(tasks: tuple[str, ...], cache: Path, scene: Path | None) -> None:
    one_core()
    for task in tasks:
        print_table(table(Datasets(cache, scene), task), cache / f"{task}.md")


if __name__ == "__main__":
    main()
