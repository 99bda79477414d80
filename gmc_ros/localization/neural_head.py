"""A head that is a PyTorch module over two ego maps: the paper's, or a researcher's own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gmc_ros.geometry import se2
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.mapping.ego_maps import ego_map, place
from gmc_ros.perception.view import LocalView

BATCH = 128


def map_pairs(steps: np.ndarray, views: Sequence[LocalView]) -> Tensor:
    """For each step: the later ego map, then the earlier one moved into its frame by odometry; in 8 bits."""
    maps = torch.from_numpy(np.array([ego_map(view) for view in views]))
    moved = place(maps[:-1].float(), torch.tensor(se2.inverse(steps), dtype=torch.float32))
    return torch.cat([maps[1:], moved.round().byte()], dim=1)


class NeuralHead(LocalizationHead, nn.Module):
    method = "own"

    def forward(self, steps: Tensor, pairs: Tensor) -> Tensor:
        """What to add to odometry's steps (n, 3), given their `map_pairs` (n, 4, 64, 64)."""
        raise NotImplementedError

    @torch.no_grad()
    def predict(self, steps: Tensor, pairs: Tensor) -> np.ndarray:
        device = next(self.eval().parameters()).device
        batches = zip(steps.split(BATCH), pairs.split(BATCH), strict=True)
        return torch.cat([self(s.to(device), p.to(device)) for s, p in batches]).cpu().double().numpy()

    def residuals(self, steps: np.ndarray, views: Sequence[LocalView]) -> np.ndarray:
        parts = ((steps[i : i + BATCH], views[i : i + BATCH + 1]) for i in range(0, len(steps), BATCH))
        return np.concatenate([self.predict(torch.tensor(s).float(), map_pairs(s, v)) for s, v in parts])

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        self.load_state_dict({name: torch.tensor(arrays[name]) for name in self.state_dict()})
