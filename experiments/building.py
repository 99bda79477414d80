"""Loop closure, relocalization and long runs: python -m experiments.building TABLE... --cache FOLDER"""

import json
import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from tqdm import tqdm

from experiments.datasets import CLEAN, Datasets, load
from experiments.evaluation import Training, cached, train
from experiments.tables import cell, one_core, print_table
from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.localization.calibration import Calibration
from gmc_ros.perception.sensing import perceived_again
from gmc_ros.pipeline import Pipeline
from gmc_ros.places.atlas import Atlas
from gmc_ros.storage.maps import write_map
from gmc_ros.storage.surveys import load_survey, write_survey
from sim_bridge.floor_plan import CELL
from sim_bridge.robot import Robot, open_world
from sim_bridge.scoring import median_error
from sim_bridge.walks import tour, walk

WALKS, WALK_STEPS = range(50), 1000
HOUSES, TRIALS, TOUR_STEPS, TRIAL_STEPS = range(3000, 3008), 15, 700, 20
STEPS_PER_AREA = 12  # per m², in a house so large that the tour would leave rooms out
LONG_STEPS, PART = 10_000, 1000
ROBOTS = 8
# A closure is false if it is five standard deviations off, with this much added to its own.
LEEWAY, FALSE = np.diag([0.03, 0.03, np.radians(0.5)]) ** 2, 25
FOUND, WRONG = 0.1, 0.3  # metres


def _calibration(data: Datasets, index: int) -> Calibration:
    return train(data, Training("fast", 5, robot=index % ROBOTS))[0].calibration


def _walked(data: Datasets, index: int) -> list[float]:
    drive, pipeline = data.walk(CLEAN, index, WALK_STEPS)[0], Pipeline(_calibration(data, index), draws=False)
    truth = se2.between(drive.truth[0], drive.truth)
    at_keyframes = se2.interpolate(np.array(drive.record.stamps), truth, drive.record.keyframe_stamps)
    tracked, live, closures, lost = [], [], dict[tuple[int, int], Link](), False
    for message in drive.play(pipeline):
        closures |= {(earlier, later): link for earlier, later, link in pipeline.fix.news.closures}
        lost |= pipeline.is_lost
        if message in drive.step_ends:
            tracked.append(pipeline.localizer.estimate(drive.record.stamps[message]).motion)
            live.append(pipeline.estimate()[0])
    pipeline.survey()
    paths = np.array(tracked), np.array(live), pipeline.path()[drive.step_ends]
    false = sum(
        link.surprise(Link(se2.between(*at_keyframes[list(ends)]), LEEWAY)) > FALSE
        for ends, link in closures.items()
    )
    return [
        *np.concatenate([median_error(path, truth[drive.step_ends]) for path in paths]),
        len(closures),
        false,
        lost,
    ]


def _loop_lines(runs: np.ndarray) -> list[list[str]]:
    names = ("Tracking alone", "Live, with closures", "Saved trajectory")
    counts = [f"{runs[:, 6:].sum(axis=0)[column]:.0f}" for column in range(3)]
    return [
        ["Pose", "Position (m)", "Heading (°)", "Median run (m / °)", "Closures", "False", "Runs lost"]
    ] + [
        [name, cell(metres, 3), cell(degrees, 2), f"{np.median(metres):.3f} / {np.median(degrees):.2f}"]
        + (counts if row else [""] * 3)
        for row, (name, (metres, degrees)) in enumerate(zip(names, runs.T[:6].reshape(3, 2, -1), strict=True))
    ]


def _relocalized(data: Datasets, seed: int) -> list[list[float]]:
    """For each trial: the step at which it was found, its error at the end, and its worst once found."""
    world = open_world(str(data.scene if data.scene and seed == HOUSES[0] else seed))
    steps = max(TOUR_STEPS, round(STEPS_PER_AREA * world.plan.reachable.sum() * CELL**2))
    calibration, mapping = _calibration(data, seed), tour(Robot(world, seed), world.plan, steps, "rgb")
    with TemporaryDirectory() as folder:
        write_survey(Path(folder), mapping.live(calibration)[2].survey(), "rgb")
        survey = load_survey(Path(folder), "rgb")
    trials = []
    for trial in range(TRIALS):
        robot, rng = Robot(world, 100 * seed + trial), np.random.default_rng([seed, trial])
        robot.true_pose = world.plan.random_pose(rng, 0.35)
        drive, pipeline = (
            walk(robot, rng, TRIAL_STEPS, "rgb"),
            Pipeline(calibration, Atlas(survey, False), draws=False),
        )
        truth = se2.between(mapping.truth[0], drive.truth)
        errors = [
            np.nan if pipeline.is_lost else np.hypot(*(pipeline.estimate()[0] - truth[message])[:2])
            for message in drive.play(pipeline)
            if message in drive.step_ends
        ]
        trials.append([np.isnan(errors).sum(), errors[-1], np.nan_to_num(errors).max()])
    return trials


def _relocalization_lines(runs: np.ndarray) -> list[list[str]]:
    steps, last, worst = runs.reshape(-1, 3).T
    shares = [last < FOUND, last >= FOUND, np.isnan(last), worst > WRONG]
    return [
        [
            "Trials",
            "Within 0.1 m",
            "Found, but further off",
            "Still lost",
            "Ever 0.3 m wrong",
            "Median steps",
            "Median error (m)",
        ],
        [
            str(len(steps)),
            *(f"{100 * s.mean():.1f} %" for s in shares),
            f"{np.median(steps):.0f}",
            f"{np.nanmedian(last):.3f}",
        ],
    ]


def _long_run(data: Datasets, scene: Path) -> list[list[float]]:
    """The time is that of the network, tracking and mapping."""
    drives, pipeline, parts = data.tour(scene, LONG_STEPS), Pipeline(_calibration(data, 0)), []
    start = load(drives[0]).truth[0]
    for paths in np.array_split(np.array(drives), LONG_STEPS // PART):
        seconds, errors, keyframes = 0.0, [], len(pipeline.record.keyframes)
        for drive in map(load, paths):
            began = time.process_time()
            for message in replace(drive, record=perceived_again(drive.record, None)).play(pipeline):
                if message in drive.step_ends:
                    errors.append(
                        np.hypot(*(pipeline.estimate()[0] - se2.between(start, drive.truth[message]))[:2])
                    )
            seconds += time.process_time() - began
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        keyframes = len(pipeline.record.keyframes) - keyframes
        parts.append([seconds, keyframes, len(pipeline.survey().places), memory, float(np.median(errors))])
    (data.cache / scene.stem).mkdir(exist_ok=True)
    write_map(data.cache / scene.stem, pipeline.survey().draw().occupancy())
    return parts


def _long_lines(runs: np.ndarray) -> list[list[str]]:
    return [["Steps", "CPU (s)", "Keyframes", "Places", "Peak memory (GB)", "Median error (m)"]] + [
        [
            f"to {PART * (part + 1)}",
            *(f"{value:.{digits}f}" for value, digits in zip(row, (1, 0, 0, 2, 2), strict=True)),
        ]
        for part, row in enumerate(runs[0])
    ]


TABLES: dict[str, tuple[Callable, Callable]] = {
    "loops": (_walked, _loop_lines),
    "relocalization": (_relocalized, _relocalization_lines),
    "long": (_long_run, _long_lines),
}


def _run(data: Datasets, name: str, case: object) -> list:
    def run() -> bytes:
        return json.dumps(np.array(TABLES[name][0](data, case), float).tolist()).encode()

    return json.loads(cached(data.cache / name, case, run))


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(TABLES)))
@click.option("--cache", type=Path, required=True, help="Keeps the drives, fits and results.")
@click.option("--scene", type=click.Path(exists=True, path_type=Path), help="A .glb for one house in eight.")
@click.option("--building", default="3000", type=Path, help="The .glb, or a house's seed, of the long run.")
@click.option("--workers", default=2, show_default=True, help="Processes, each on one core.")
def main(names: tuple[str, ...], cache: Path, scene: Path | None, building: Path, workers: int) -> None:
    every: dict[str, Sequence] = {"loops": WALKS, "relocalization": HOUSES, "long": [building]}
    if "long" in names:
        # Apart, so that the simulator's memory is not counted.
        with get_context("spawn").Pool(1, one_core) as pool:
            pool.apply(Datasets(cache, scene).tour, (building, LONG_STEPS))
    for name in names:
        with get_context("spawn").Pool(workers, one_core) as pool:
            runs = pool.imap(partial(_run, Datasets(cache, scene), name), every[name])
            lines = TABLES[name][1](np.array(list(tqdm(runs, name, len(every[name]), disable=None))))
        print_table(lines, cache / f"{name}.md")


if __name__ == "__main__":
    main()
