"""Our method: fits the linear head and the sensor's mount to recorded driving, by Gauss-Newton."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from gmc_ros.adaptation.estimate import (
    SENSOR_SCALE_SIGMA,
    best_change,
    changed,
    since_last_change,
    total,
    with_yaw,
)
from gmc_ros.adaptation.loops import loop_cost
from gmc_ros.adaptation.stretch import SOLVED, Cost, Stretch
from gmc_ros.adaptation.validation import Adaptation, decide
from gmc_ros.localization.calibration import TILT, Calibration
from gmc_ros.localization.head import UNKNOWN_NOISE
from gmc_ros.record import Record

Progress = Callable[[Sequence], Iterable]  # wraps a list of steps, as tqdm does

MIN_KEYFRAMES, MAX_KEYFRAMES = 10, 250  # in a stretch
FOLDS = 3
# Coarse to fine: (longest crop in keyframes, metres of slack, Gauss-Newton steps).
STAGES = [(1, 0.3, 3), (6, 0.07, 2), (MAX_KEYFRAMES, 0.08, 2), (MAX_KEYFRAMES, 0.0, 3)]
MIN_NOISE = np.array([[0.001, 0.001], [0.001, 0.001], [0.0003, 0.001]]) ** 2
MAX_NOISE, MAX_UNTRACKED_NOISE = 0.05**2, 0.008**2
TYPICAL_WALK = np.array([6.0, 2.5, 2.5])  # metres, and radians to the left and to the right
ENOUGH = 0.5  # the calibration's variance over that walk, as a share of the wheels' random one
# Where bare walls meet, and along their shading, a score of false corners is followed.
MIN_CORNERS, MIN_TRACKED_SHARE = 30, 0.4
MIN_BARE_KEYFRAMES = 180  # over a trip, whose parts would all be misled by the same bare walls
FREE_SCALE, HELD_SCALE = (Cost(np.diag(weight * np.eye(SOLVED)[0]), np.zeros(SOLVED)) for weight in (0, 1e9))
TOO_LITTLE = "Nothing to learn: the robot moved too little."
TOO_BARE = "Nothing to learn yet: the camera sees little texture, so it takes more driving."


def adapt(
    records: Sequence[Record], start: Calibration | None = None, progress: Progress = iter
) -> Adaptation:
    """Learns from runs or trips of one robot, given oldest first."""
    start = start or Calibration()
    sections = cut(records)
    if len(sections) < 2:
        return Adaptation(start, False, TOO_LITTLE)
    has_scale = shows_scale(sections)
    if not has_scale and sum(len(section.keyframes) for section in sections) < MIN_BARE_KEYFRAMES:
        return Adaptation(start, False, TOO_BARE)
    _, costs, noise = solve(sections, start, progress)
    costs = since_last_change(costs)
    gains = np.array([-cost(best_change(costs[:i] + costs[i + 1 :])) for i, cost in enumerate(costs)])
    twists = np.concatenate([section.twists() for section in sections])
    sensor = start.view(sections[0].keyframes[0]).origin
    candidate = with_yaw(changed(start, best_change(costs), costs, noise), twists, sensor)
    # Even if it stays as it is, the calibration may now know better how far it can be trusted.
    unchanged = min(
        start, changed(start, np.zeros(SOLVED), costs, noise), key=lambda one: sum(_variances(one))
    )
    adaptation = decide(candidate, unchanged, gains)
    if not has_scale:
        adaptation.calibration.covariance[0, 0] = start.covariance[0, 0]
    systematic, random = _variances(adaptation.calibration)
    calibration = replace(adaptation.calibration, vision=start.vision)
    return replace(adaptation, calibration=calibration, enough=systematic < ENOUGH * random)


def cut(records: Sequence[Record]) -> list[Record]:
    """Stretches without a fault, short enough to solve quickly, and enough of them to hold some out."""
    sound = [
        (record, stamps)
        for record in records
        for stamps in np.split(record.keyframe_stamps, np.searchsorted(record.keyframe_stamps, record.faults))
        if len(stamps) >= MIN_KEYFRAMES
    ]
    sections = []
    for record, stamps in sound:
        wanted = max(-(-len(stamps) // MAX_KEYFRAMES), FOLDS if len(sound) == 1 else 1)
        parts = np.array_split(stamps, min(wanted, len(stamps) // MIN_KEYFRAMES))
        sections += [record.section(part[0], part[-1], with_loops=True) for part in parts]
    return sections


def shows_scale(sections: list[Record]) -> bool:
    """A floor edge can be imagined, and then stays put in the image: so a camera needs corners to tell it."""
    tracked = [len(k.flow) >= MIN_CORNERS or not k.jpeg for section in sections for k in section.keyframes]
    return bool(np.mean(tracked) > MIN_TRACKED_SHARE)


def solve(
    sections: list[Record], start: Calibration, progress: Progress = iter
) -> tuple[list[Stretch], list[Cost], np.ndarray]:
    """The stretches at their joint optimum, their costs of changing `start`, and the wheels' noise."""
    rng, held, max_noise = np.random.default_rng(0), FREE_SCALE, MAX_NOISE
    if not shows_scale(sections):
        # The few corners are mostly false, and the edges' errors would be blamed on the wheels.
        sections = [
            replace(s, keyframes=[replace(k, flow=k.flow[:0]) for k in s.keyframes]) for s in sections
        ]
        held, max_noise = HELD_SCALE, MAX_UNTRACKED_NOISE
    # The noise starts wide whatever was learned before, as the floor or the load may have changed.
    change, noise = np.zeros(SOLVED), np.minimum(4 * UNKNOWN_NOISE, max_noise)
    calibration = Calibration.from_parameters(start.parameters, noise)
    stretches = [Stretch(section, calibration) for section in sections]
    for stage, (longest, slack, steps) in enumerate(progress(STAGES)):
        for stretch in stretches:
            # Once the bias is roughly known, odometry is a better guide than the coarse search's matches.
            if stage == 1:
                stretch.restart(calibration)
            stretch.crop(calibration, longest, rng)
        for step in range(steps):
            costs = [stretch.linearize(calibration, slack).about(-change) + held for stretch in stretches]
            if stage and (step or not slack):
                seen, predicted = 1 + np.sum([one.noise_evidence(calibration) for one in stretches], axis=0)
                noise = np.clip(noise * seen / predicted, MIN_NOISE, max_noise)
            before, change = change, total(costs).optimum()
            for stretch in stretches:
                stretch.follow(change - before)
            calibration = Calibration.from_parameters(start.parameters + np.append(change, 0), noise)
    closed = [[loop_cost(one, loop, calibration).about(-change) for loop in one.loops] for one in sections]
    return stretches, [sum(loops, cost) for loops, cost in zip(closed, costs, strict=True)], noise


def _variances(calibration: Calibration) -> tuple[float, float]:
    """Of the position after a typical walk: from doubt about the calibration, and from the wheels' noise."""
    doubts = np.diag(calibration.covariance)[:TILT].reshape(3, 3) - np.diag([SENSOR_SCALE_SIGMA**2, 0, 0])
    systematic = doubts @ TYPICAL_WALK**2
    random = calibration.noise @ [TYPICAL_WALK[0], TYPICAL_WALK[1:].sum()]
    # A radian of heading moves the walk's end by about half its length.
    metres = np.array([1, 1, TYPICAL_WALK[0] / 2]) ** 2
    return float(systematic @ metres), float(random @ metres)
