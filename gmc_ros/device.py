"""Where networks train. All else runs on the CPU, as its matrices are too small to gain from a GPU."""

import os
from collections.abc import Callable
from typing import TypeVar

from gmc_ros.errors import GmcError

Trained = TypeVar("Trained")


def require_device(asked: str) -> str:
    """`auto`, `cpu` or `cuda`, if it can be had."""
    if asked not in ("auto", "cpu", "cuda"):
        raise GmcError(f"device is '{asked}': choose auto, cpu or cuda")
    if asked == "cuda" and not _has_cuda():
        raise GmcError("PyTorch finds no CUDA device: use device cpu or auto, or install a CUDA build")
    return asked


def train_on(asked: str, train: Callable[[str], Trained]) -> tuple[Trained, str]:
    """The result, and a sentence that names the device. `train` must work on a copy of its network."""
    import torch

    # OpenMP read this as NumPy was loaded, before a node could know its parameters.
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS") or torch.get_num_threads()))
    if require_device(asked) == "cpu" or not _has_cuda():
        return train("cpu"), "Trained on the CPU."
    try:
        return train("cuda"), "Trained on CUDA."
    except RuntimeError as error:  # a full GPU also fails in cuBLAS and cuDNN
        cause = str(error).partition(".")[0].partition("\n")[0]
    torch.cuda.empty_cache()  # only outside that block are the failed attempt's tensors free
    return train("cpu"), f"Trained on the CPU, as the GPU failed ({cause})."


def _has_cuda() -> bool:
    import torch  # it takes seconds to load, and most runs never train a network

    return torch.cuda.is_available()
