"""What the two self-supervised methods are compared with."""

from itertools import pairwise

import numpy as np
import torch

from experiments.datasets import Wheels
from gmc_ros.adaptation.map_loss import Example
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.conv_head import OUTPUT_UNITS, ConvHead
from gmc_ros.localization.head import motion_features
from gmc_ros.localization.registration import register
from gmc_ros.perception.surfaces import Surfaces
from sim_bridge.walks import Walk

UPDATES, BATCH = 1200, 64
MAX_TRIPS = 40  # labelled, these are plenty
STEP_SIGMAS = np.array([0.03, 0.03, 0.02])  # how far a match may move a step that it barely constrains


def supervised(trips: list[Walk]) -> Calibration:
    """The paper's head, trained on true poses: its upper bound."""
    raw = Calibration()
    examples = [Example.of(trip.record) for trip in trips[:MAX_TRIPS]]
    truths = [raw.keyframe_poses(trip.record, trip.truth) for trip in trips[:MAX_TRIPS]]
    steps, pairs = torch.cat([e.steps for e in examples]), torch.cat([e.pairs for e in examples])
    targets = torch.tensor(np.concatenate([se2.between(t[:-1], t[1:]) for t in truths])).float() - steps
    head, rng = ConvHead(), np.random.default_rng(0)
    optimizer = torch.optim.Adam(head.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, UPDATES, pct_start=0.1)
    for batch in rng.integers(len(pairs), size=(UPDATES, BATCH)):
        optimizer.zero_grad()
        (
            ((head(steps[batch], pairs[batch]) - targets[batch]) / torch.tensor(OUTPUT_UNITS)) ** 2
        ).mean().backward()
        optimizer.step()
        schedule.step()
    return Calibration(head)


def domain_randomized(trips: list[Walk]) -> Calibration:
    """The same, with each trip's odometry drawn from other robots, so that it never meets this one."""
    rng = np.random.default_rng(0)
    spread = np.array([0.02, 0.03, 0.03, 0.01, 0.1, 0.1, 0.01, 0.02, 0.02])
    return supervised([Wheels(0, tuple(rng.normal(0, spread)), 0.004).read(trip, rng) for trip in trips])


def least_squares(trips: list[Walk]) -> Calibration:
    """The classical way: match each view to the one before, and regress the matched steps on odometry."""
    raw, features, residuals = Calibration(), [], []
    for trip in trips:
        poses = raw.keyframe_poses(trip.record, raw.path(trip.record))
        surfaces = [Surfaces.of(raw.view(keyframe)) for keyframe in trip.record.keyframes]
        for step, pair in zip(se2.between(poses[:-1], poses[1:]), pairwise(surfaces), strict=True):
            matched, weights = _match(Surfaces.join(list(pair)), step)
            features.append(weights @ np.kron(np.eye(3), motion_features(step[None])))
            residuals.append(weights @ (matched - step))
    weights = np.linalg.lstsq(np.concatenate(features), np.concatenate(residuals), rcond=1e-4)[0]
    return Calibration.from_parameters(np.append(weights, np.zeros(3)), raw.noise)


def _match(pair: Surfaces, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Point-to-line ICP from odometry's step: the matched step, and the root of its information."""
    for slack in (0.1, 0.05, 0.02, 0.0):
        found = register(pair, np.array([np.zeros(3), step]), np.array([[0, 1]]), slack)
        rows = found.by_poses[:, 3:] * found.weights[:, None]
        step = step - np.linalg.solve(
            rows.T @ rows + np.diag(STEP_SIGMAS**-2), rows.T @ (found.errors * found.weights)
        )
    strengths, directions = np.linalg.eigh(rows.T @ rows)
    return step, np.sqrt(strengths.clip(0))[:, None] * directions.T
