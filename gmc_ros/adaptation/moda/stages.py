"""MoDA's visual and dynamics stages. The losses' weights are published; their forms are our reading."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gmc_ros.adaptation.fit import Progress
from gmc_ros.adaptation.map_loss import Example
from gmc_ros.adaptation.moda.maps import RUN, ego_maps, global_maps, projection
from gmc_ros.adaptation.moda.style import learn_style
from gmc_ros.adaptation.paper import Loss, Recipe, adapt_as_paper
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.adaptation.vision.clips import Clip, cut_clips
from gmc_ros.adaptation.vision.exam import Exam, Sight, set_aside
from gmc_ros.adaptation.vision.tuning import tuned
from gmc_ros.device import train_on
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.neural_head import NeuralHead
from gmc_ros.perception.floor_network import FloorNetwork
from gmc_ros.perception.vision import Vision, shipped_vision
from gmc_ros.record import Record

EGO_STYLE_WEIGHT, FLIP_WEIGHT, TEMPORAL_WEIGHT = 0.8, 0.2, 0.2
STEPS, BATCH, RATE = 400, 2, 1.5e-5  # adds up to the paper's 3000 steps at 1e-6
STYLE_MAPS = 200


def visual_stage(
    records: Sequence[Record], calibration: Calibration, device: str = "cpu", progress: Progress = iter
) -> Sight:
    sections, held_out = set_aside(cut_clips(records))
    if not held_out:
        return Sight(calibration.vision, False, "")
    clips = [Clip.of(section, calibration) for section in sections]
    vision = calibration.vision or shipped_vision()
    candidate, where = train_on(device, lambda device: restyled_vision(vision, clips, device, progress))
    sight = Exam(held_out, calibration).decide(candidate)
    return replace(sight, verdict=f"{sight.verdict} {where}")


def restyled_vision(
    vision: Vision, clips: list[Clip], device: str = "cpu", progress: Progress = iter
) -> Vision:
    pictures = np.concatenate([clip.images for clip in clips])
    images = torch.tensor(pictures, device=device)
    projections = torch.stack([projection(camera) for clip in clips for camera in clip.cameras]).to(device)
    noisy = ego_maps(torch.tensor(vision.floor_probabilities(pictures), device=device), projections)
    style = learn_style(noisy, "ego", progress)

    def loss(network: FloorNetwork, rng: np.random.Generator) -> Tensor:
        chosen = rng.integers(len(images), size=BATCH)
        straight, mirrored = network(torch.cat([images[chosen], images[chosen].flip(2)])).sigmoid().chunk(2)
        maps, flipped = (ego_maps(each, projections[chosen]) for each in (straight, mirrored.flip(2)))
        # Of the maps from before tuning: restyling the network's newest maps runs away.
        styled = functional.mse_loss(maps, style(noisy[chosen]))
        return EGO_STYLE_WEIGHT * styled + FLIP_WEIGHT * functional.mse_loss(flipped, maps)

    return tuned(vision, loss, STEPS, RATE, device, progress)


def dynamics_stage(
    records: Sequence[Record], start: Calibration, device: str = "cpu", progress: Progress = iter
) -> Adaptation:
    objective = partial(_dynamics_loss, progress)
    return adapt_as_paper(records, start, device, progress, Recipe(max_rounds=10, patience=2), objective)


def random_run(example: Example, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Its pairs of ego maps, and its steps."""
    first = rng.integers(max(len(example.steps) - RUN, 1))
    run = slice(first, first + RUN)
    return example.pairs[run], example.steps[run]


def _dynamics_loss(progress: Progress, examples: list[Example]) -> Loss:
    rng = np.random.default_rng(0)
    runs = (random_run(examples[index], rng) for index in rng.integers(len(examples), size=STYLE_MAPS))
    noisy = torch.stack([global_maps(pairs[:, :2] / 255, steps)[-1] for pairs, steps in runs])
    style = learn_style(noisy, "global", progress)

    def loss(head: NeuralHead, example: Example, rng: np.random.Generator) -> Tensor:
        pairs, steps = random_run(example, rng)
        maps = global_maps(pairs[:, :2] / 255, steps + head(steps, pairs))
        temporal = functional.mse_loss(maps[1:], maps[:-1].detach())
        return functional.mse_loss(maps, style(maps.detach())) + TEMPORAL_WEIGHT * temporal

    return loss
