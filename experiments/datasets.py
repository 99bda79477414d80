"""Trips and test walks, driven and perceived once and then read from a cache."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from experiments.vision.map_quality import ideal_map, true_map
from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.localization.head import motion_features
from gmc_ros.mapping.grid import Occupancy
from gmc_ros.pipeline import Pipeline
from gmc_ros.record import Record
from gmc_ros.settings import Driving, Sensor
from gmc_ros.storage.files import staged
from gmc_ros.storage.formats import decode_trip, encode_trip
from sim_bridge.corruptions import CameraFaults
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.houses import make_house
from sim_bridge.noise import Actuation
from sim_bridge.offline import drive_trips
from sim_bridge.robot import LOCOBOT_CAMERA, TURTLEBOT4_CAMERA, Robot, open_in, open_world
from sim_bridge.walks import Walk, follow, visit_everywhere, walk
from sim_bridge.world import World

# The network was trained from house 1 000 000 up, and all else was tuned on houses below 1000.
FIRST_TRIP_HOUSE, FIRST_WALK_HOUSE = 1000, 2000
TRIPS_PER_HOUSE = 5
TOUR_SEED, TOUR_PART = 3000, 100
SCENE_EVERY = 8  # one house in this many is the given .glb
GIBSON_TEST_SCENES = (
    *("Cantwell", "Denmark", "Eastville", "Edgemere", "Elmira", "Eudora", "Greigsville"),
    *("Mosquito", "Pablo", "Ribera", "Sands", "Scioto", "Sisters", "Swormville"),
)


@dataclass(frozen=True)
class Setting:
    """What has to be rendered anew."""

    name: str
    spoilt: bool = False  # noise, blur, changing exposure, and a mount 1° off in tilt and in yaw
    actuation: Actuation | None = None
    only_scene: bool = False
    featureless: bool = False
    turtlebot: bool = False  # with a TurtleBot 4's camera
    house: int | None = None  # everything in this one

    def faults(self, index: int) -> CameraFaults | None:
        tilt, yaw = np.radians([(-1) ** index, (-1) ** (index // 2)])
        return CameraFaults(noise=3, shutter=0.02, exposure=0.25, tilt=tilt, yaw=yaw) if self.spoilt else None


@dataclass(frozen=True)
class Wheels:
    """Odometry's errors. They leave the true motion alone, so any of them goes over cached drives."""

    severity: float = 1.0
    bias: tuple[float, ...] = (0.0,) * 9  # as the linear head's weights
    random: float = 0.0  # metres or radians per root metre or radian

    def read(self, drive: Walk, rng: np.random.Generator) -> Walk:
        true = se2.log(se2.between(drive.truth[:-1], drive.truth[1:]))
        twists = true + self.severity * (drive.record.twists() - true)
        twists += motion_features(true) @ np.reshape(self.bias, (3, 3)).T
        twists += rng.normal(
            0, self.random * np.sqrt(np.abs(true[:, ::2]).sum(axis=1, keepdims=True)), true.shape
        )
        return replace(drive, record=replace(drive.record, odometry=list(se2.integrate(twists))))


@dataclass(frozen=True)
class Datasets:
    cache: Path
    scene: Path | None  # a .glb, or a folder of them that replaces the generated houses
    simulator: str = "embedded"

    def trips(self, setting: Setting, house: int) -> list[Walk]:
        return [load(path) for path in sorted(self._driven(setting, house).glob("*.npz"))]

    def logbook(self, setting: Setting, house: int) -> np.ndarray:
        """For each trip, begun or not: the metres driven out and back, and the ticks spent touching."""
        return np.load(self._driven(setting, house) / "logbook.npy")

    def _driven(self, setting: Setting, house: int) -> Path:
        """As a robot drives on its first day: tracking, but with no calibration."""
        folder = self.cache / "drives" / setting.name / f"trips-{house}"
        if not (folder / "0.npz").exists():
            with staged(folder) as scratch:
                trips, logbook = drive_with_truth(
                    self._robot(setting, FIRST_TRIP_HOUSE, house), TRIPS_PER_HOUSE
                )
                for index, trip in enumerate(trips):
                    _save(scratch / f"{index}.npz", trip)
                np.save(scratch / "logbook.npy", logbook)
        return folder

    def walk(self, setting: Setting, index: int, steps: int = 100) -> tuple[Walk, Occupancy]:
        """A walk, and the true map in the frame of its start."""
        path = self.cache / "drives" / setting.name / f"walk-{steps}-{index}.npz"
        if not path.exists():
            robot = self._robot(setting, FIRST_WALK_HOUSE, index)
            truth = true_map(robot.world, robot.true_pose)
            driven = walk(robot, np.random.default_rng(index), steps, "rgb")
            with staged(path.parent) as scratch:
                _save(scratch / path.name, driven, cells=truth.cells, origin=truth.origin)
        with np.load(path) as stored:
            return load(path), Occupancy(stored["cells"], stored["origin"])

    def tour(self, building: Path, steps: int) -> list[Path]:
        """One long drive, in parts for `load` that follow on from each other."""
        folder = self.cache / "drives" / f"tour-{building.stem}-{steps}"
        if not (folder / "0.npz").exists():
            world = open_world(str(building))
            turns = visit_everywhere(robot := Robot(world, TOUR_SEED), world.plan)
            with staged(folder) as scratch:
                for part in range(steps // TOUR_PART):
                    _save(scratch / f"{part}.npz", follow(robot, islice(turns, TOUR_PART), "rgb"))
        return [folder / f"{part}.npz" for part in range(steps // TOUR_PART)]

    def seen(self, setting: Setting, index: int) -> Occupancy:
        """The map that a walk would give with true poses and true floor masks."""
        path = self.cache / "drives" / setting.name / f"seen-{index}.npz"
        if not path.exists():
            world = self._robot(setting, FIRST_WALK_HOUSE, index).world
            assert isinstance(world, EmbeddedWorld)
            with staged(path.parent) as scratch:
                np.savez(scratch / path.name, **vars(ideal_map(world, self.walk(setting, index)[0])))
        with np.load(path) as stored:
            return Occupancy(**stored)

    def _robot(self, setting: Setting, first_house: int, index: int) -> Robot:
        seed = first_house + index
        world: World
        if setting.featureless:
            house = make_house(seed, crowding=0)
            plain = [
                replace(part, texture=np.full((1, 1, 3), 150, np.uint8), gloss=0) for part in house.parts
            ]
            world = EmbeddedWorld(replace(house, parts=plain))
        elif setting.house:
            world = _world(self.simulator, str(setting.house))
        elif self.scene and self.scene.is_dir():
            training, test = split_scenes(self.scene)
            scenes = test[:1] if setting.only_scene else test if first_house == FIRST_WALK_HOUSE else training
            world = _world(self.simulator, str(scenes[index % len(scenes)]))
        elif setting.only_scene or index % SCENE_EVERY == index // SCENE_EVERY % SCENE_EVERY:
            world = _world(self.simulator, str(self.scene or first_house))
        else:
            world = _world(self.simulator, str(seed))
        camera = TURTLEBOT4_CAMERA if setting.turtlebot else LOCOBOT_CAMERA
        return Robot(world, seed, camera=camera, faults=setting.faults(index), actuation=setting.actuation)


_world = lru_cache(maxsize=4)(open_in)


def split_scenes(folder: Path) -> tuple[list[Path], list[Path]]:
    """Those to adapt in, and those to test in: Gibson's validation scenes, or else one in six."""
    scenes = sorted(folder.rglob("*.glb"))
    test = [scene for scene in scenes if scene.stem in GIBSON_TEST_SCENES] or scenes[::6]
    if len(test) == len(scenes):
        raise GmcError(f"{folder} needs .glb scenes both to adapt in and to test in")
    return [scene for scene in scenes if scene not in test], test


def drive_with_truth(robot: Robot, count: int, sensor: Sensor = "rgb") -> tuple[list[Walk], np.ndarray]:
    """Round trips, and their logbook. A robot that gets stuck stops."""
    truth: list[np.ndarray] = []
    trips, pipeline, logbook = RoundTrips(count, Driving()), Pipeline(), np.zeros((count, 3))

    def note(robot: Robot) -> None:
        moved = np.linalg.norm(robot.true_pose[:2] - truth[-1][:2]) if truth else 0.0
        touching = robot.collisions - logbook[:, 2].sum()
        logbook[trips.completed] += (
            moved * (trips.phase == "outward"),
            moved * (trips.phase == "returning"),
            touching,
        )
        truth.append(robot.true_pose)

    def with_truth(record: Record) -> Walk:
        first = pipeline.record.stamps.index(record.stamps[0])
        return Walk(record, np.zeros(1, int), np.array(truth[first : first + len(record.stamps)]))

    walks: list[Walk] = []
    with suppress(GmcError):
        walks.extend(map(with_truth, drive_trips(robot, pipeline, trips, sensor, note)))
    return walks or [with_truth(pipeline.record)], logbook


def _save(path: Path, drive: Walk, **more: np.ndarray) -> None:
    record = np.frombuffer(encode_trip(drive.record), np.uint8)
    np.savez(path, record=record, step_ends=drive.step_ends, truth=drive.truth, allow_pickle=False, **more)


def load(path: Path) -> Walk:
    with np.load(path) as stored:
        return Walk(decode_trip(stored["record"].tobytes(), str(path)), stored["step_ends"], stored["truth"])


CLEAN = Setting("clean")
SPOILT = Setting("spoilt", spoilt=True)
ONE_HOUSE = Setting("one-house", only_scene=True)
FEATURELESS = Setting("featureless", featureless=True)
CONSTANT = Setting("constant bias", actuation=Actuation(step_bias=0.1, turn_bias=np.radians(3.3)))
STOCHASTIC = Setting("stochastic bias", actuation=Actuation(step_sigma=0.1, turn_sigma=np.radians(3.3)))
DRIFT = Setting("drift", actuation=Actuation(drift=np.radians(10)))
