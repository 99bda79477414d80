"""The paper's localization head, which is Active Neural SLAM's pose estimator."""

import torch
from torch import Tensor, nn

from gmc_ros.localization.neural_head import NeuralHead

OUTPUT_UNITS = (0.06, 0.06, 0.002)  # metres and radians: one learning rate then suits all three


class ConvHead(NeuralHead):
    method = "paper"

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            *(nn.Conv2d(4, 32, 4, 2), nn.ReLU(), nn.Conv2d(32, 32, 4, 2), nn.ReLU(), nn.Conv2d(32, 16, 3)),
            *(nn.ReLU(), nn.Flatten(), nn.Linear(16 * 12 * 12, 256), nn.ReLU()),
        )
        self.outputs = nn.ModuleList(
            nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 1)) for _ in "xyo"
        )
        self.register_buffer("units", torch.tensor(OUTPUT_UNITS), persistent=False)
        seeded = torch.Generator().manual_seed(0)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.zeros_(layer.bias)
                # The paper pre-trains without noise, which leaves a head that corrects nothing.
                deviation = (2 / layer.weight[0].numel()) ** 0.5 * (len(layer.bias) > 1)
                layer.weight.data.normal_(0, deviation, generator=seeded)

    def forward(self, steps: Tensor, pairs: Tensor) -> Tensor:
        features = self.trunk(pairs.contiguous(memory_format=torch.channels_last) / 255)
        return torch.cat([output(features) for output in self.outputs], dim=1) * self.get_buffer("units")


class ModaHead(ConvHead):
    """The same head, named for the method that trains it."""

    method = "moda"
