"""Rendered images, whose labels are exact."""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from tqdm import trange

from experiments.floor.homes import make_home
from gmc_ros.geometry.camera import Camera, camera_mount
from gmc_ros.perception.vision import HEIGHT, WIDTH, shrink
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.houses import make_house
from sim_bridge.robot import LASER_HEIGHT

FIRST_HOUSE, FIRST_HOME = 1_000_000, 2_000_000  # lower seeds are left for tuning and testing
HOUSES, HOMES = (1000, 24), (240, 40)  # how many, and the views of each
CLOSE = 0.45  # metres


def render_houses(cache: Path, textures: Path) -> np.ndarray:
    """Plain houses, as the simulator makes them."""
    return _cached(cache / "houses.npy", HOUSES, partial(_house_views, textures))


def render_homes(cache: Path, textures: Path, models: Path) -> np.ndarray:
    return _cached(cache / "homes.npy", HOMES, partial(_home_views, textures, models))


def _cached(path: Path, counts: tuple[int, int], views_of: Callable[[int], list[np.ndarray]]) -> np.ndarray:
    """RGB images with the floor as a fourth channel."""
    if not path.exists():
        unfinished = path.with_suffix(".part")
        views = np.lib.format.open_memmap(unfinished, "w+", np.uint8, (*counts, HEIGHT, WIDTH, 4))
        for index in trange(len(views), desc=f"Rendering {path.stem}", mininterval=10):
            views[index] = views_of(index)
        views.flush()
        unfinished.rename(path)
    return np.load(path, mmap_mode="r").reshape(-1, HEIGHT, WIDTH, 4)


def _house_views(textures: Path, index: int) -> list[np.ndarray]:
    rng = np.random.default_rng(FIRST_HOUSE + index)
    house = make_house(FIRST_HOUSE + index, textures if index % 4 else None, crowding=rng.uniform(1, 2.5))
    world = EmbeddedWorld(house)
    return [random_view(world, rng, low_share=0.8) for _ in range(HOUSES[1])]


def _home_views(textures: Path, models: Path, index: int) -> list[np.ndarray]:
    rng, world = np.random.default_rng(FIRST_HOME + index), make_home(FIRST_HOME + index, textures, models)
    steepness = np.radians(rng.uniform(15, 45, HOMES[1])) * (rng.random(HOMES[1]) < 0.12)
    return [random_view(world, rng, 0.65, extra_tilt) for extra_tilt in steepness]


def random_view(
    world: EmbeddedWorld, rng: np.random.Generator, low_share: float, extra_tilt: float = 0.0
) -> np.ndarray:
    pose = world.plan.random_pose(rng, clearance=rng.uniform(0.2, 0.6))
    return _view_from(pose, world, rng, low_share, extra_tilt)


def close_up(world: EmbeddedWorld, rng: np.random.Generator) -> np.ndarray:
    """Of a wall or furniture, as a robot that turns beside it sees it: with little floor or none."""
    poses = (world.plan.random_pose(rng, clearance=0.2) for _ in count())
    pose = next(pose for pose in poses if world.scan(pose, LASER_HEIGHT, np.zeros(1))[0] < CLOSE)
    return _view_from(pose, world, rng, low_share=1)


def _view_from(
    pose: np.ndarray,
    world: EmbeddedWorld,
    rng: np.random.Generator,
    low_share: float,
    extra_tilt: float = 0.0,
) -> np.ndarray:
    width, height = [(320, 180), (288, 216), (240, 240)][rng.integers(3)]
    above_floor = rng.uniform(0.1, 0.7) if rng.random() < low_share else rng.uniform(0.7, 1.5)
    tilt = np.radians(rng.uniform(-2, 18) + 14 * min(above_floor, 1)) + extra_tilt
    mount = camera_mount(above_floor, tilt, roll=rng.normal(0, 0.02))
    camera = Camera.from_fov(width, height, np.radians(rng.uniform(38, 95)), mount)
    image, floor = world.labelled_color(pose, camera)
    # Shrinking leaves each edge pixel's share of floor, from which the network learns sub-pixel edges.
    return shrink(np.dstack([image, floor * np.uint8(255)]))
