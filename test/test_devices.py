"""Where networks train. Those that need CUDA skip without it."""

import numpy as np
import pytest
import torch

from gmc_ros.adaptation.vision.rehearsal import Rehearsal
from gmc_ros.adaptation.vision.tuning import taught
from gmc_ros.device import require_device, train_on
from gmc_ros.errors import GmcError
from gmc_ros.perception.vision import shipped_vision

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
REHEARSAL = Rehearsal(np.full((1, 128, 160, 3), 100, np.uint8))


def train(device):
    return taught(shipped_vision(), [REHEARSAL.draw] * 2, 3, 1e-4, device, iter)


def test_a_device_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert train_on("auto", str) == ("cpu", "Trained on the CPU.")
    for asked, named in (("cuda", "finds no CUDA"), ("gpu", "choose auto")):
        with pytest.raises(GmcError, match=named):
            require_device(asked)


def test_training_takes_the_threads_that_a_node_has_set(monkeypatch):
    for count in (2, 1):
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        assert train_on("cpu", lambda device: torch.get_num_threads())[0] == count


def test_training_moves_to_the_cpu_when_the_gpu_is_full_and_leaves_the_weights_intact(monkeypatch):
    def full(device):
        trained = train("cpu")
        if device == "cuda":
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return trained

    monkeypatch.setattr("gmc_ros.device._has_cuda", lambda: True)
    before = shipped_vision().weights["output.0.bias"].copy()
    vision, where = train_on("auto", full)
    assert "(CUDA out of memory)" in where and not np.array_equal(vision.weights["output.0.bias"], before)
    assert np.array_equal(shipped_vision().weights["output.0.bias"], before)


@needs_cuda
def test_the_cpu_and_cuda_agree():
    image = REHEARSAL.draw(np.random.default_rng(1))[0][None]
    cpu, cuda = (train(device).floor_probabilities(image) for device in ("cpu", "cuda"))
    assert np.abs(cpu - cuda).mean() < 0.01


@needs_cuda
def test_a_gpu_that_is_really_full_hands_over():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        assert "out of memory" in train_on("auto", train)[1]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
