"""A new keyframe, compared with earlier ones: by its surfaces, and by its tracks if it has an image."""

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.localization.filter import BIASES, PoseFilter
from gmc_ros.localization.registration import MIN_SHARED_CELLS, register, shared_with_first
from gmc_ros.localization.tracks import Flow
from gmc_ros.perception.surfaces import Surfaces

MAX_PARTNERS = 6
MAX_SLACK = 0.3  # a keyframe whose place is less sure than this could be matched to the wrong wall
SURFACE_TRUST = 0.4


def correct(belief: PoseFilter, kept: list[Surfaces], surfaces: Surfaces, flow: Flow | None) -> None:
    """Updates the filter, whose kept poses saw `kept`; the last of them is the previous keyframe."""
    sigmas = belief.relative_sigmas()
    partners = _choose_partners(shared_with_first(Surfaces.join([surfaces, *kept]), belief.poses)[1:], sigmas)
    joined = Surfaces.join([surfaces, *(kept[partner] for partner in partners)])
    pairs = np.stack([np.arange(1, len(partners) + 1), np.zeros_like(partners)], axis=1)
    entries = np.r_[belief.entries(np.append(0, partners + 1)), BIASES]

    change = np.zeros(len(entries))
    slack = min(sigmas[partners].max(), MAX_SLACK)
    while True:
        state = (belief.state[entries] + change).reshape(-1, 3)
        poses, scales, edge_bias = state[:-1], state[-1, :2], state[-1, 2]
        matches = register(joined.tilted(edge_bias), poses, pairs, slack)
        rows = np.zeros((len(matches.errors), len(entries)))
        rows[:, :3], rows[:, -1] = matches.by_poses[:, 3:], matches.by_tilt
        np.put_along_axis(rows, 3 * matches.keyframes[:, :1] + np.arange(3), matches.by_poses[:, :3], axis=1)
        weighted = rows.T * SURFACE_TRUST * matches.weights**2
        hessian, gradient = weighted @ rows, weighted @ matches.errors
        if flow:
            step, slopes = _tracked_step(poses[1], poses[0], scales, len(entries))
            step_hessian, step_gradient = flow.cost(step, min(slack, sigmas[-1]))
            hessian += slopes.T @ step_hessian @ slopes
            gradient += slopes.T @ step_gradient
        pull = hessian @ change - gradient
        if not slack:
            return belief.update(entries, hessian, pull)
        change = belief.change(entries, hessian, pull)
        slack = slack / 2.5 if slack > 0.015 else 0.0


def _choose_partners(shared: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """The previous keyframe, then others that saw the same, spread out in time from the oldest."""
    enough = (shared >= max(MIN_SHARED_CELLS, shared.max() / 4)) & (sigmas < MAX_SLACK)
    older = np.flatnonzero(enough[:-1])
    return np.append(len(shared) - 1, older[:: len(older) // MAX_PARTNERS + 1])


def _tracked_step(
    previous: np.ndarray, pose: np.ndarray, scales: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The step as tracks see it, and its slopes in the entries: this pose, the previous, ..., the biases."""
    step, slopes = se2.between(previous, pose), np.zeros((3, size))
    slopes[:, :6] = np.roll(se2.between_jacobian(previous, pose), 3, axis=1)
    slopes[:2, -3], slopes[2, -2] = step[:2], step[2]
    return step * (1 + scales[[0, 0, 1]]), slopes
