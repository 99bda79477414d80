"""The learned part of localization."""

import numpy as np
import torch
from torch import Tensor, nn


class LocalizationHead(nn.Module):
    """Corrects odometry by a residual that is linear in the distance, the left turn and the right turn.

    It works on twists, so the result does not depend on how often odometry is published.
    """

    noise: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Rows: forward, leftward and yaw. Columns: per metre, per radian left, per radian right.
        self.weight = nn.Parameter(torch.zeros(3, 3, dtype=torch.float64), requires_grad=False)
        # Variances per metre and per radian. Until they are learned, they are those of a poor robot.
        deviations = torch.tensor([[0.03, 0.03], [0.03, 0.03], [0.04, 0.04]], dtype=torch.float64)
        self.register_buffer("noise", deviations**2)

    def forward(self, twists: Tensor) -> tuple[Tensor, Tensor]:
        """Corrected twists, and the variance of each of their components."""
        distance, turn = twists[:, 0], twists[:, 2]
        motion = torch.stack([distance, turn.relu(), (-turn).relu()], dim=1)
        return twists + motion @ self.weight.T, twists[:, ::2].abs() @ self.noise.T

    def correct(self, twists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        corrected, variances = self(torch.as_tensor(twists, device=self.weight.device))
        return corrected.cpu().numpy(), variances.cpu().numpy()
