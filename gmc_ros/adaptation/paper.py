"""The paper's method: Adam on the convolutional head, through differentiable registration."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gmc_ros.adaptation.fit import TOO_LITTLE, Progress, cut, solve
from gmc_ros.adaptation.map_loss import Example, map_loss
from gmc_ros.adaptation.validation import Adaptation, decide
from gmc_ros.device import train_on
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import motion_features
from gmc_ros.localization.neural_head import NeuralHead
from gmc_ros.pipeline import with_tracks
from gmc_ros.record import Record

Loss = Callable[[NeuralHead, Example, np.random.Generator], Tensor | None]
Objective = Callable[[list[Example]], Loss]

MAX_HELD_OUT = 10
ROUND = 100  # updates between validations
AVERAGING = 0.005  # the validated head is a running average of the trained one


@dataclass(frozen=True)
class Recipe:
    """The defaults are the method; the others are the paper's ablations."""

    crops: bool = True
    every_step: bool = True
    bce: bool = False
    learning_rate: float = 1e-4
    max_rounds: int = 80
    patience: int = 4  # rounds without a better validation that make a plateau


def adapt_as_paper(
    records: Sequence[Record],
    start: Calibration,
    device: str = "cpu",
    progress: Progress = iter,
    recipe: Recipe | None = None,
    objective: Objective | None = None,
) -> Adaptation:
    """`objective` makes another loss for the same head from the examples."""
    sections, recipe = cut(records), recipe or Recipe()
    if len(sections) < 2:
        return Adaptation(start, False, TOO_LITTLE)
    untrained = start.head
    assert isinstance(untrained, NeuralHead)
    held_out = min(-(-len(sections) // 5), MAX_HELD_OUT)
    costs, noise = _validator(sections[-held_out:])
    examples = [Example.of(section) for section in sections[:-held_out]]

    def train(device: str) -> NeuralHead:
        sent = [example.to(device) for example in examples]
        loss = objective(sent) if objective else partial(_consistency, recipe)
        return _train(deepcopy(untrained).train().to(device), sent, loss, costs, recipe, progress).cpu()

    head, where = train_on(device, train)
    features = motion_features(np.concatenate([one.steps.numpy() for one in examples[-MAX_HELD_OUT:]]))
    residuals = np.concatenate([head.predict(one.steps, one.pairs) for one in examples[-MAX_HELD_OUT:]])
    head.noise, head.weight = noise, np.linalg.lstsq(features, residuals, rcond=1e-3)[0].T
    candidate = Calibration(head, covariance=np.zeros_like(start.covariance), vision=start.vision)
    adaptation = decide(candidate, start, min(costs(untrained), costs(None), key=sum) - costs(head))
    return replace(adaptation, verdict=f"{adaptation.verdict} {where}")


def _validator(sections: list[Record]) -> tuple[Callable[[NeuralHead | None], np.ndarray], np.ndarray]:
    """Scores a head, or none, on each stretch by the cost that validates our method; also the noise."""
    stretches, _, noise = solve([with_tracks(section) for section in sections], Calibration())
    held = list(zip(stretches, map(Example.of, sections), strict=True))

    def costs(head: NeuralHead | None) -> np.ndarray:
        return np.array(
            [s.cost_of(e.steps.numpy() + (head.predict(e.steps, e.pairs) if head else 0)) for s, e in held]
        )

    return costs, noise


def _train(
    head: NeuralHead,
    examples: list[Example],
    loss_of: Loss,
    costs: Callable[[NeuralHead], np.ndarray],
    recipe: Recipe,
    progress: Progress,
) -> NeuralHead:
    rng = np.random.default_rng(0)
    optimizer = torch.optim.Adam(head.parameters(), recipe.learning_rate, fused=True)
    average, best, lowest, stale = deepcopy(head), deepcopy(head), np.inf, 0
    for _ in progress(range(recipe.max_rounds)):
        for index in rng.integers(len(examples), size=ROUND):
            if (loss := loss_of(head, examples[index], rng)) is not None:
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
                optimizer.step()
                for mean, weight in zip(average.parameters(), head.parameters(), strict=True):
                    mean.detach().lerp_(weight.detach(), AVERAGING)
        for copy, statistic in zip(average.buffers(), head.buffers(), strict=True):
            copy.copy_(statistic)
        cost, stale = costs(average).sum(), stale + 1
        if cost < lowest:
            best, lowest, stale = deepcopy(average), cost, 0
        if stale == recipe.patience:
            if optimizer.param_groups[0]["lr"] < recipe.learning_rate:
                break
            # At the first plateau it goes on more gently, as the crops' gradients are noisy.
            optimizer.param_groups[0]["lr"], stale = recipe.learning_rate / 4, 0
    return best


def _consistency(
    recipe: Recipe, head: NeuralHead, example: Example, rng: np.random.Generator
) -> Tensor | None:
    return map_loss(head, example, _crop(example, recipe, rng), recipe.every_step, recipe.bce)


def _crop(example: Example, recipe: Recipe, rng: np.random.Generator) -> tuple[int, int, int]:
    count = len(example.steps)
    if not recipe.crops:
        return 0, int(np.clip(example.turn(), 1, count - 1)), count
    first, split, end = np.sort(rng.choice(count + 1, 3, replace=False)).tolist()
    return first, split, end
