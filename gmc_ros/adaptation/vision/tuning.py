"""Gradient steps on a copy of the floor network, for every method that adapts it."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gmc_ros.adaptation.fit import Progress
from gmc_ros.adaptation.vision.rehearsal import Draw
from gmc_ros.perception.floor_network import FloorNetwork
from gmc_ros.perception.vision import Vision

Loss = Callable[[FloorNetwork, np.random.Generator], Tensor]  # of a batch that it draws itself

EDGE_WEIGHT = 4.0
SENT_AT_ONCE = 20  # batches, so that a GPU does not wait for each


def tuned(
    vision: Vision, loss: Loss, steps: int, rate: float, device: str = "cpu", progress: Progress = iter
) -> Vision:
    """The batch statistics stay as they are."""
    network, rng = FloorNetwork.of(vision).to(device), np.random.default_rng(0)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.1)
    for _ in progress(range(steps)):
        optimizer.zero_grad()
        loss(network, rng).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return network.vision()


def taught(
    vision: Vision, sources: list[Draw], steps: int, rate: float, device: str, progress: Progress
) -> Vision:
    """On labelled pictures, one from each source in a batch."""
    batches = _batches(sources, device)

    def loss(network: FloorNetwork, rng: np.random.Generator) -> Tensor:
        images, targets, weights = next(batches)
        nearby = functional.avg_pool2d(targets[:, None], 5, 1, 2, count_include_pad=False)[:, 0]
        weights = weights * (1 + EDGE_WEIGHT * 4 * nearby * (1 - nearby))
        return functional.binary_cross_entropy_with_logits(network(images), targets, weights)

    return tuned(vision, loss, steps, rate, device, progress)


def _batches(sources: list[Draw], device: str) -> Iterator[tuple[Tensor, ...]]:
    rng = np.random.default_rng(0)
    while True:
        members = zip(*(_batch(sources, rng) for _ in range(SENT_AT_ONCE)), strict=True)
        yield from zip(*(torch.from_numpy(np.array(each)).to(device) for each in members), strict=True)


def _batch(sources: list[Draw], rng: np.random.Generator) -> list[np.ndarray]:
    drawn, mirror = [draw(rng) for draw in sources], rng.choice([-1, 1])
    # Shuffled colours keep it from learning floors and walls by heart.
    drawn = [
        (image[..., rng.permutation(3)] if rng.random() < 0.5 else image, *label) for image, *label in drawn
    ]
    return [np.array(each)[:, :, ::mirror] for each in zip(*drawn, strict=True)]
