"""The network that tells drivable floor from everything else. It knows nothing of the camera."""

from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEIGHT = 160, 128
WEIGHTS = Path(__file__).with_name("floor.safetensors")


def shrink(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, stride=outputs // inputs)
        self.second = _convolution(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else _convolution(inputs, outputs, 1, 2)

    def forward(self, features: Tensor) -> Tensor:
        return (self.second(self.first(features).relu()) + self.shortcut(features)).relu()


class _Merge(nn.Module):
    """Doubles the resolution of coarse features, and adds the detail of finer ones."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, outputs, 1)
        self.fine = nn.Conv2d(fine, outputs, 1)
        self.mix = _convolution(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        enlarged = functional.interpolate(self.coarse(coarse), scale_factor=2, mode="bilinear")
        return self.mix((enlarged + self.fine(fine)).relu()).relu()


class FloorNetwork(nn.Module):
    """The first three stages of a ResNet-18 under a light decoder."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _convolution(3, 64, 7, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_Residual(inputs, outputs), _Residual(outputs, outputs))
            for inputs, outputs in [(64, 64), (64, 128), (128, 256)]
        )
        self.merges = nn.ModuleList([_Merge(256, 128, 64), _Merge(64, 64, 32), _Merge(32, 64, 16)])
        self.output = nn.Sequential(nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2))

    @classmethod
    def trained(cls, weights: Path = WEIGHTS) -> "FloorNetwork":
        network = cls()
        network.load_state_dict(load_file(weights))
        return network.eval()

    def forward(self, images: Tensor) -> Tensor:
        """Floor logits (n, HEIGHT, WIDTH) for RGB images (n, HEIGHT, WIDTH, 3) that span 0 to 255."""
        pixels = images.float()
        # Standardising each image makes the network blind to exposure.
        spread, mean = torch.std_mean(pixels, dim=(1, 2, 3), keepdim=True)
        details = [self.stem(((pixels - mean) / (spread + 4)).permute(0, 3, 1, 2)).relu()]
        features = functional.max_pool2d(details[0], 3, 2, 1)
        for stage in self.stages:
            features = stage(features)
            details.append(features)
        for merge, detail in zip(self.merges, details[-2::-1], strict=True):
            features = merge(features, detail)
        return self.output(features)[:, 0]

    @torch.inference_mode()
    def floor_probability(self, image: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(shrink(image)[None]).to(next(self.parameters()).device)
        return self(batch)[0].sigmoid().cpu().numpy()
