"""The shipped network's quality: python -m experiments.floor.quality [--scene GLB] [--photos FOLDER]"""

import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from experiments.floor.photographs import read_rgb
from experiments.vision.map_quality import true_view
from gmc_ros.geometry.camera import Camera, camera_mount
from gmc_ros.perception.sensing import color_keyframe, compress, decompress, floor_mask, floor_probability
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.robot import LOCOBOT_CAMERA, open_world

UNLABELLED = 128
# Degrees of tilt and field of view. They only place the horizon; all but NYU's are read off the pictures.
PHOTO_SETS = {"nyuv2": (15, 63), "gmrpd": (8, 69), "umd_corridor": (25, 60), "floor_only": (50, 55)}


def range_errors(worlds: list[EmbeddedWorld], views_each: int) -> np.ndarray:
    """For each image column that shows an obstacle's foot in range: metres from where it truly is."""
    rng, errors = np.random.default_rng(0), []
    for world in worlds:
        for pose in (world.plan.random_pose(rng, 0.4) for _ in range(views_each)):
            truth = true_view(world, pose, LOCOBOT_CAMERA)
            seen = color_keyframe(0, world.color(pose, LOCOBOT_CAMERA), LOCOBOT_CAMERA).observation.view()
            errors.append(np.linalg.norm(seen.far - truth.far, axis=1)[truth.hit])
    return np.concatenate(errors)


def _labelled(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for path in sorted(folder.glob("images/*")):
        yield read_rgb(path), read_rgb(folder / "floor" / f"{path.stem}.png")[..., 0]
    for path in sorted(folder.glob("*_rgb.png")):
        yield (
            read_rgb(path),
            255 * (read_rgb(path.with_name(path.name.replace("_rgb", "_label")))[..., 0] == 1),
        )


def photo_scores(folder: Path) -> np.ndarray:
    """The mean floor IoU of what gmc preview writes, and the mean share of other pixels called floor."""
    (tilt, fov), scores = np.radians(PHOTO_SETS[folder.name]), []
    for image, mask in _labelled(folder):
        camera = Camera.from_fov(mask.shape[1], mask.shape[0], fov, camera_mount(1, tilt))
        called = floor_mask(floor_probability(decompress(compress(image))), camera)
        floor, other = mask > UNLABELLED, mask < UNLABELLED
        union = max(int(np.sum(floor | (called & other))), 1)
        scores.append([np.sum(called & floor) / union, np.sum(called & other) / max(int(other.sum()), 1)])
    return np.mean(scores, axis=0)


def _milliseconds_a_frame() -> float:
    image, times = open_world("3000").color(np.array([2.0, 2.0, 0.5]), LOCOBOT_CAMERA), []
    for _ in range(200):
        began = time.perf_counter()
        floor_probability(image)
        times.append(time.perf_counter() - began)
    return 1000 * float(np.median(times))


@click.command()
@click.option("--scene", type=click.Path(exists=True), help="A .glb to score beside generated houses.")
@click.option(
    "--photos", type=click.Path(exists=True, path_type=Path), help=f"Holds {', '.join(PHOTO_SETS)}."
)
def main(scene: str | None, photos: Path | None) -> None:
    click.echo(f"{_milliseconds_a_frame():.1f} ms a frame on one core")
    rendered = {"20 unseen houses": range_errors([open_world(str(3000 + i)) for i in range(20)], 10)}
    if scene:
        rendered[Path(scene).name] = range_errors([open_world(scene)], 200)
    for name, errors in rendered.items():
        median, close = 1000 * np.median(errors), np.mean(errors < 0.1)
        click.echo(f"{name}: median range error {median:.0f} mm, {close:.0%} within 10 cm")
    for folder in [photos / name for name in PHOTO_SETS] if photos else []:
        overlap, false = photo_scores(folder)
        click.echo(f"{folder.name}: floor IoU {overlap:.3f}, {false:.1%} of other pixels called floor")


if __name__ == "__main__":
    main()
