"""The gmc command, from start to exit."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from experiments.peers.systems import measure
from experiments.speed.drives import BODY, house
from experiments.speed.library import Figure


def _run(name: str, *arguments: object) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        wall, _, memory = measure(Path(folder), "gmc", *map(str, arguments))
    yield name, wall, "s"
    yield f"{name}: memory", memory, "MiB"


def on_a_bag(name: str, bag: Path, is_thorough: bool) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        yield from _run(f"`gmc map`, {name}", "map", bag, "-o", folder)
        if is_thorough:
            yield from _run(
                f"`gmc map --localize`, {name}", "map", bag, "--map", folder, "--localize", "-o", "."
            )
            yield from _run(f"`gmc adapt`, {name}", "adapt", bag, "-o", ".")


def others() -> Iterator[Figure]:
    yield from _run("`gmc --help`", "--help")
    with TemporaryDirectory() as folder:
        image = house().color(house().plan.random_pose(np.random.default_rng(0)), BODY.camera)
        cv2.imwrite(path := f"{folder}/room.png", cv2.resize(image[..., ::-1], (640, 480)))
        yield from _run(
            "`gmc preview`", "preview", path, "--height", 0.5, "--tilt", 15, "--fov", 55, "-o", "."
        )
