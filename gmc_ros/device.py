import torch

from gmc_ros.errors import GmcError


def choose_device(asked: str) -> str:
    """Resolves `auto`, `cpu` or `cuda`."""
    if asked == "cuda" and not torch.cuda.is_available():
        raise GmcError("PyTorch finds no CUDA device: use device cpu or auto, or install a CUDA build")
    return "cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu"
