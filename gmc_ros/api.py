"""For researchers: adapt a pose head of your own on recordings, and map with it. See docs/api.md."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gmc_ros.adaptation.methods import method_named
from gmc_ros.adaptation.paper import Recipe, adapt_as_paper
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.errors import GmcError
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.localization.neural_head import NeuralHead
from gmc_ros.mapping.grid import Occupancy
from gmc_ros.pipeline import Pipeline, replay
from gmc_ros.record import Record
from gmc_ros.settings import Sensor
from gmc_ros.storage.bags import open_bag

__all__ = ["Adaptation", "GmcError", "Map", "NeuralHead", "Recipe", "Record", "adapt", "make_map", "read_bag"]


class Map(NamedTuple):
    occupancy: Occupancy
    stamps: np.ndarray  # of the odometry messages
    poses: np.ndarray  # x, y and yaw at each, from the first


def read_bag(path: str | Path, sensor: Sensor | None = None, topic: str | None = None) -> Record:
    """Perceives a bag once, with the shipped network."""
    pipeline = Pipeline(draws=False, forgets=False)
    with open_bag(Path(path), sensor, topic) as bag:
        bag.play(pipeline)
    return pipeline.record


def adapt(
    records: Sequence[Record],
    head: NeuralHead | None = None,
    recipe: Recipe | None = None,
    device: str = "auto",
) -> Adaptation:
    """Trains a copy of `head` by the maps' consistency, and validates it. Without one, fits ours."""
    if head is None:
        return method_named("fast").adapt(records, Calibration())
    if not (isinstance(head.weight, np.ndarray) and isinstance(head.noise, np.ndarray)):
        raise GmcError("a head's `weight` and `noise` are the base class's: name your own members otherwise")
    adaptation = adapt_as_paper(records, Calibration(head), device, recipe=recipe)
    return (
        adaptation if adaptation.adopted else replace(adaptation, calibration=Calibration(LocalizationHead()))
    )


def make_map(record: Record, adaptation: Adaptation | None = None) -> Map:
    """A head of your own places the views alone; the default one is corrected by looking."""
    pipeline = replay(record, adaptation.calibration if adaptation else Calibration())
    return Map(pipeline.survey().draw().occupancy(), np.array(record.stamps), pipeline.path())
