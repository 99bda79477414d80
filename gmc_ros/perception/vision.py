"""The floor network as the robot runs it: in ONNX Runtime, which starts and runs faster than PyTorch."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors.numpy import load_file
from scipy.special import expit

from gmc_ros.perception.blindness import blind_pixels

WIDTH, HEIGHT = 160, 128
WEIGHTS = Path(__file__).with_name("floor.safetensors")
GRAPH = Path(__file__).with_name("floor.onnx")  # FloorNetwork's, which names its weights but holds none


def shrink(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def _mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array(np.mean([first, second], axis=0), first.dtype)


@dataclass(frozen=True, eq=False)
class Vision:
    weights: dict[str, np.ndarray]  # by FloorNetwork's names

    @classmethod
    def checked(cls, weights: dict[str, np.ndarray]) -> "Vision":
        shipped = shipped_vision().weights
        if any(weights[name].shape != weight.shape for name, weight in shipped.items()):
            raise ValueError("these are the weights of another network")
        return cls({name: weights[name] for name in shipped})

    def halfway_to(self, other: "Vision") -> "Vision":
        return Vision({name: _mean(weight, other.weights[name]) for name, weight in self.weights.items()})

    def floor_probabilities(self, images: np.ndarray) -> np.ndarray:
        """For pictures of the network's size. Where one shows nothing, the answer is a half."""
        floors = expit(np.concatenate([self._session.run(None, {"images": one[None]})[0] for one in images]))
        floors[np.array([blind_pixels(image) for image in images])] = 0.5
        return floors

    @cached_property
    def _session(self) -> Any:
        # As it is loaded, ONNX Runtime would store an identifier and begin to report to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the robot's other cores run its drivers
        named = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(weight.astype(np.float32))
            for name, weight in self.weights.items()
            if weight.ndim
        }
        options.add_external_initializers(list(named), list(named.values()))
        return onnxruntime.InferenceSession(GRAPH, options, ["CPUExecutionProvider"])


@cache
def shipped_vision() -> Vision:
    return Vision(load_file(WEIGHTS))
