"""One row of a table: a method, trained on some trips and scored on some walks. Both are cached."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from experiments import baselines
from experiments.datasets import CLEAN, TRIPS_PER_HOUSE, Datasets, Setting, Wheels
from gmc_ros.adaptation.fit import adapt
from gmc_ros.adaptation.methods import method_named
from gmc_ros.adaptation.paper import Recipe, adapt_as_paper
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.mapping.grid import OCCUPIED, UNKNOWN, Occupancy
from gmc_ros.pipeline import draw_map, with_tracks
from gmc_ros.storage.files import staged
from gmc_ros.storage.formats import Identity, Learned, decode_learned, encode_learned
from sim_bridge.scoring import median_error
from sim_bridge.walks import Walk

BASELINES: dict[str, Callable[[list[Walk]], Calibration]] = {
    "none": lambda trips: Calibration(),
    "supervised": baselines.supervised,
    "randomized": baselines.domain_randomized,
    "least squares": baselines.least_squares,
}


@dataclass(frozen=True)
class Training:
    method: str  # "fast", "paper" or a baseline
    trips: int = 0
    setting: Setting = CLEAN
    wheels: Wheels = field(default_factory=Wheels)
    recipe: Recipe = field(default_factory=Recipe)
    robot: int = 0  # robots take different trips


@dataclass(frozen=True)
class Row:
    label: str
    training: Training
    live: bool = False  # the pose as the mapper publishes it, rather than odometry through the head alone
    robots: int = 1  # adapted apart; each walk is one robot's
    walks: int = 40
    steps: int = 100


def cached(folder: Path, key: object, make: Callable[[], bytes]) -> bytes:
    path = folder / hashlib.sha256(repr(key).encode()).hexdigest()[:20]
    if not path.exists():
        data = make()
        with staged(folder) as scratch:
            (scratch / path.name).write_bytes(data)
    return path.read_bytes()


def gather_trips(data: Datasets, training: Training) -> list[Walk]:
    houses = -(-training.trips // TRIPS_PER_HOUSE)
    first = training.robot * houses
    trips = [trip for house in range(first, first + houses) for trip in data.trips(training.setting, house)]
    rng = np.random.default_rng(training.robot)
    return [training.wheels.read(trip, rng) for trip in trips[: training.trips]]


def tracked(trip: Walk) -> Walk:
    """With the corners that the mapper follows as it drives."""
    return replace(trip, record=with_tracks(trip.record))


def train(data: Datasets, training: Training) -> tuple[Adaptation, float]:
    """The result, and the CPU seconds that fitting took once perception was done."""

    def fit() -> bytes:
        trips = gather_trips(data, training)
        records = [(tracked(trip) if training.method == "fast" else trip).record for trip in trips]
        began = time.process_time()
        if training.method == "fast":
            adaptation = adapt(records)
        elif training.method == "paper":
            adaptation = adapt_as_paper(records, method_named("paper").untrained(), recipe=training.recipe)
        else:
            adaptation = Adaptation(BASELINES[training.method](trips), True, "")
        seconds = np.float64(time.process_time() - began)
        return seconds.tobytes() + encode_learned(Learned(Identity("base_link", "rgb"), adaptation, 0.0))

    stored = cached(data.cache / "fits", training, fit)
    return decode_learned(stored[8:], "the cache").adaptation, float(np.frombuffer(stored[:8])[0])


def score(data: Datasets, row: Row) -> dict[str, list]:
    """Each walk's errors over its first 50, 100, ... steps and its map's error; each fit's seconds."""
    return json.loads(cached(data.cache / "scores", replace(row, label=""), partial(_score, data, row)))


def _score(data: Datasets, row: Row) -> bytes:
    fits = [train(data, replace(row.training, robot=robot)) for robot in range(row.robots)]
    scores: dict[str, list] = {"errors": [], "map": [], "seconds": [seconds for _, seconds in fits]}
    for index in range(row.walks):
        walk, true_map = data.walk(row.training.setting, index, row.steps)
        walk = row.training.wheels.read(walk, np.random.default_rng(1000 + index))
        calibration = fits[index % row.robots][0].calibration
        if row.live:
            poses, _, pipeline = walk.live(calibration)
            grid = pipeline.grid
        else:
            path = calibration.path(walk.record)
            poses, grid = (
                path[walk.step_ends],
                draw_map(walk.record, calibration, calibration.keyframe_poses(walk.record, path)),
            )
        truth = se2.between(walk.truth[0], walk.truth[walk.step_ends])
        lengths = range(50, row.steps + 1, 50)
        scores["errors"].append([median_error(poses[: n + 1], truth[: n + 1]).tolist() for n in lengths])
        scores["map"].append(map_error(grid.occupancy(), true_map))
    return json.dumps(scores).encode()


def map_error(estimate: Occupancy, truth: Occupancy) -> float:
    """The mean squared error of occupancy, over the cells that the map claims to know."""
    known = estimate.cells != UNKNOWN
    return float(
        np.mean((estimate.cells[known] == OCCUPIED) != truth.cells[truth.index(estimate.centres(known))])
    )
