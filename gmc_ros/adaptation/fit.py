"""Fits a calibration to recorded driving, and adopts it only if held-out driving agrees."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from gmc_ros.adaptation.stretch import Cost, Stretch
from gmc_ros.localization.calibration import Calibration
from gmc_ros.record import Record

MIN_KEYFRAMES, MAX_KEYFRAMES = 10, 250  # in a stretch
FOLDS = 3
# Coarse to fine: (longest crop in keyframes, metres of slack, Gauss-Newton steps).
STAGES = [(1, 0.3, 3), (3, 0.1, 2), (12, 0.04, 2), (MAX_KEYFRAMES, 0.1, 2), (MAX_KEYFRAMES, 0.0, 4)]
# How far robots are expected to be off: the head's weights, the tilt and the time offset.
PRIOR_SIGMAS = np.array([0.05, 0.1, 0.1, 0.03, 0.2, 0.2, 0.1, 0.1, 0.1, 0.03, 0.1])
PRIOR = Cost(np.diag(PRIOR_SIGMAS**-2), np.zeros(len(PRIOR_SIGMAS)))
MIN_NOISE = np.array([[0.002, 0.002], [0.002, 0.002], [0.001, 0.002]]) ** 2
SIGNIFICANCE = 2.0  # standard deviations by which a parameter must be off to be changed
MIN_GAIN = 5.0  # held-out log-likelihood


@dataclass(frozen=True)
class Adaptation:
    calibration: Calibration  # the one to use from now on
    adopted: bool  # if not, `calibration` is the one that adaptation started from
    verdict: str


def adapt(
    records: Sequence[Record],
    start: Calibration | None = None,
    device: str = "cpu",
    progress: Callable[[list], Iterable] = iter,
) -> Adaptation:
    """Learns from runs or trips of one robot. `progress` wraps the list of stages, as tqdm does."""
    start = start or Calibration()
    sections = _cut(records)
    if len(sections) < 2:
        return Adaptation(start, False, "Nothing to learn: the robot moved too little.")
    costs, noise = _measure(
        [Stretch(section, start, device) for section in sections], start, device, progress
    )
    gains = np.array([-cost(_best_change(costs[:i] + costs[i + 1 :])) for i, cost in enumerate(costs)])
    tally = f"{np.sum(gains > 0)} of {len(gains)} held-out stretches"
    if gains.sum() < MIN_GAIN or np.mean(gains > 0) < 0.5:
        return Adaptation(start, False, f"Nothing to learn: no correction was clearly better ({tally}).")
    calibration = Calibration.from_parameters(start.parameters + _best_change(costs), noise)
    return Adaptation(calibration, True, f"Adopted: the maps agree better on {tally}.")


def _cut(records: Sequence[Record]) -> list[Record]:
    """Stretches short enough to solve quickly, and enough of them to hold some out."""
    usable = [record for record in records if len(record.keyframes) >= MIN_KEYFRAMES]
    sections = []
    for record in usable:
        stamps = record.keyframe_stamps
        wanted = max(-(-len(stamps) // MAX_KEYFRAMES), FOLDS if len(usable) == 1 else 1)
        parts = np.array_split(stamps, min(wanted, len(stamps) // MIN_KEYFRAMES))
        sections += [record.section(part[0], part[-1]) for part in parts]
    return sections


def _measure(
    stretches: list[Stretch], start: Calibration, device: str, progress: Callable[[list], Iterable]
) -> tuple[list[Cost], np.ndarray]:
    """Each stretch's cost of changing `start`, taken at the joint optimum, and the wheels' noise."""
    rng = np.random.default_rng(0)
    # The noise starts wide whatever was learned before, as the floor or the load may have changed.
    total_change, noise = np.zeros(len(PRIOR_SIGMAS)), Calibration().noise
    calibration = Calibration.from_parameters(start.parameters, noise, device)
    for longest, slack, steps in progress(STAGES):
        for stretch in stretches:
            stretch.crop(calibration, longest, rng)
        for step in range(steps):
            costs = [stretch.linearize(calibration, slack).about(-total_change) for stretch in stretches]
            total = reduce(add, costs, PRIOR)
            change = -np.linalg.solve(total.hessian, total.gradient) - total_change
            if step == steps - 1:
                seen, predicted = 1 + np.sum([one.noise_evidence(calibration) for one in stretches], axis=0)
                noise = np.maximum(noise * seen / predicted, MIN_NOISE)
            for stretch in stretches:
                stretch.follow(change)
            total_change += change
            calibration = Calibration.from_parameters(start.parameters + total_change, noise, device)
    return costs, noise


def _best_change(costs: list[Cost]) -> np.ndarray:
    """The optimum, with each parameter that the data does not clearly reveal left as it was."""
    total = reduce(add, costs, PRIOR)
    change = np.zeros(len(PRIOR_SIGMAS))
    free = np.arange(len(change))
    while len(free):
        covariance = np.linalg.inv(total.hessian[np.ix_(free, free)])
        optimum = -covariance @ total.gradient[free]
        evidence = np.abs(optimum) / np.sqrt(np.diag(covariance))
        if evidence.min() >= SIGNIFICANCE:
            change[free] = optimum
            break
        free = np.delete(free, evidence.argmin())
    return change
