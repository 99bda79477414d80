"""The shipped network's quality: python -m experiments.floor_quality [--scene GLB] [--photos FOLDER]..."""

from pathlib import Path

import click
import cv2
import numpy as np

from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.floor_network import shrink
from gmc_ros.perception.sensing import color_keyframe, floor_network
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.robot import LOCOBOT_CAMERA, open_world

UNLABELLED = 128


def range_errors(worlds: list[EmbeddedWorld], views_each: int) -> np.ndarray:
    """For each image column that shows an obstacle's foot in range: metres from where it truly is."""
    rng, errors = np.random.default_rng(0), []
    for world in worlds:
        for pose in (world.plan.random_pose(rng, 0.4) for _ in range(views_each)):
            image, floor = world.labelled_color(pose, LOCOBOT_CAMERA)
            truth = FloorEdge.from_probability(shrink(floor.astype(np.float32)), LOCOBOT_CAMERA).view()
            seen = color_keyframe(0, image, LOCOBOT_CAMERA).observation.view()
            errors.append(np.linalg.norm(seen.far - truth.far, axis=1)[truth.hit])
    return np.concatenate(errors)


def photo_scores(folder: Path) -> np.ndarray:
    """Mean floor IoU and share of other pixels called floor, for images/ and their masks in floor/."""
    scores = []
    for path in sorted((folder / "images").iterdir()):
        image = np.asarray(cv2.imread(str(path)))[..., ::-1]
        mask = np.asarray(cv2.imread(str(folder / "floor" / f"{path.stem}.png"), cv2.IMREAD_GRAYSCALE))
        called = cv2.resize(floor_network().floor_probability(image), mask.shape[::-1]) > 0.5
        floor, other = mask > UNLABELLED, mask < UNLABELLED
        union = max(int(np.sum(floor | (called & other))), 1)
        scores.append([np.sum(called & floor) / union, np.sum(called & other) / max(int(other.sum()), 1)])
    return np.mean(scores, axis=0)


@click.command()
@click.option("--scene", type=click.Path(exists=True), help="A .glb to score beside generated houses.")
@click.option("--photos", multiple=True, type=click.Path(exists=True, path_type=Path))
def main(scene: str | None, photos: tuple[Path, ...]) -> None:
    rendered = {"20 unseen houses": range_errors([open_world(str(3000 + i)) for i in range(20)], 10)}
    if scene:
        rendered[Path(scene).name] = range_errors([open_world(scene)], 200)
    for name, errors in rendered.items():
        median, close = 1000 * np.median(errors), np.mean(errors < 0.1)
        click.echo(f"{name}: median range error {median:.0f} mm, {close:.0%} within 10 cm")
    for folder in photos:
        overlap, false = photo_scores(folder)
        click.echo(f"{folder.name}: floor IoU {overlap:.2f}, {false:.1%} of other pixels called floor")


if __name__ == "__main__":
    main()
