"""Labelled images for the floor network: rendered in training houses, then spoilt as cameras spoil them."""

from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from gmc_ros.geometry.camera import Camera, camera_mount
from gmc_ros.perception.floor_network import HEIGHT, WIDTH, shrink
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.houses import make_house

FIRST_TRAINING_HOUSE = 1_000_000  # seeds below this are left for tuning and testing
VIEWS_PER_HOUSE = 24


def _random_camera(rng: np.random.Generator) -> Camera:
    width, height = [(320, 180), (288, 216), (240, 240)][rng.integers(3)]
    above_floor = rng.uniform(0.1, 0.7) if rng.random() < 0.8 else rng.uniform(0.7, 1.5)
    tilt = np.radians(rng.uniform(-2, 18) + 14 * min(above_floor, 1))
    mount = camera_mount(above_floor, tilt, roll=rng.normal(0, 0.02))
    return Camera.from_fov(width, height, np.radians(rng.uniform(38, 95)), mount)


def _render_house(index: int, textures: Path | None) -> np.ndarray:
    seed = FIRST_TRAINING_HOUSE + index
    rng = np.random.default_rng(seed)
    world = EmbeddedWorld(make_house(seed, textures if index % 4 else None, crowding=rng.uniform(1, 2.5)))
    views = []
    for _ in range(VIEWS_PER_HOUSE):
        pose = world.plan.random_pose(rng, clearance=rng.uniform(0.2, 0.6))
        image, floor = world.labelled_color(pose, _random_camera(rng))
        # Shrinking leaves each edge pixel's share of floor, from which the network learns sub-pixel edges.
        views.append(shrink(np.dstack([image, floor * np.uint8(255)])))
    return np.array(views)


def render(cache: Path, houses: int, textures: Path | None) -> np.ndarray:
    """RGB images with the floor as a fourth channel, rendered once and then read from `cache`."""
    if not cache.exists():
        unfinished = cache.with_suffix(".part")
        shape = (houses, VIEWS_PER_HOUSE, HEIGHT, WIDTH, 4)
        views = np.lib.format.open_memmap(unfinished, "w+", np.uint8, shape)
        with get_context("spawn").Pool(maxtasksperchild=100) as pool:
            rendered = pool.imap(partial(_render_house, textures=textures), range(houses))
            for index, house in enumerate(tqdm(rendered, "Rendering houses", houses)):
                views[index] = house
        views.flush()
        unfinished.rename(cache)
    return np.load(cache, mmap_mode="r").reshape(-1, HEIGHT, WIDTH, 4)


def augment(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    view = view[:, :: rng.choice([-1, 1])].astype(np.float32)
    image = view[..., rng.permutation(3) if rng.random() < 0.25 else [0, 1, 2]] / 255
    grey = image.mean(axis=2, keepdims=True)
    image = np.clip(grey + rng.uniform(0.2, 1.2) * (image - grey), 0, 1) ** rng.uniform(0.6, 1.5)
    patches = rng.normal(1, rng.uniform(0, 0.2), rng.integers(2, 7, 2)).astype(np.float32)
    light = cv2.resize(patches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]
    image = image * light * (rng.uniform(0.5, 1.5) * rng.uniform(0.9, 1.1, 3)).astype(np.float32)
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, 1.8), sigmaY=rng.uniform(0.2, 0.9))
    if rng.random() < 0.5:
        image += rng.uniform(0, 0.03) * rng.standard_normal(image.shape, np.float32)
    view[..., :3] = 255 * np.clip(image, 0, 1)
    return view
