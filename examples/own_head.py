"""Adapts a pose head of your own on a bag of round trips: python examples/own_head.py BAG"""

import sys

import torch
from torch import Tensor, nn

from gmc_ros import api


class PerAction(api.NeuralHead):
    """An error for each metre forward and each radian to either side. It ignores the maps."""

    def __init__(self) -> None:
        super().__init__()
        self.errors = nn.Parameter(torch.zeros(3, 3))

    def forward(self, steps: Tensor, pairs: Tensor) -> Tensor:
        forward, _, turn = steps.T
        return torch.stack([forward, turn.relu(), (-turn).relu()], dim=1) @ self.errors


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    record = api.read_bag(sys.argv[1])
    adaptation = api.adapt([record], PerAction(), api.Recipe(learning_rate=2e-3, max_rounds=5))
    print(adaptation.verdict)
    occupancy, _, poses = api.make_map(record, adaptation)
    print(f"{(occupancy.cells == 100).sum()} cells are occupied. The path ends at x, y, yaw:")
    print(*poses[-1].round(3))
