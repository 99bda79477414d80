"""What every stored format is made of: safetensors, with JSON in the tensor "about"."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from gmc_ros.errors import GmcError
from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.record import Keyframe

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class Format:
    version: int
    remedy: str  # for a damaged file

    def encode(self, about: dict[str, Any], tensors: Tensors) -> bytes:
        text = np.frombuffer(json.dumps({"version": self.version, **about}).encode(), np.uint8)
        return save({name: np.array(one, order="C") for name, one in (tensors | {"about": text}).items()})

    @contextmanager
    def decoding(self, data: bytes, source: str) -> Iterator[tuple[dict[str, Any], Tensors]]:
        try:
            tensors = load(data)
            about = json.loads(tensors["about"].tobytes())
            if about["version"] > self.version:
                raise GmcError(f"{source} has format version {about['version']}: upgrade gmc_ros to read it")
            if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
                raise ValueError
            yield about, tensors
        except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise GmcError(f"{source} is damaged or not from gmc_ros: {self.remedy}") from error


def flatten(value: object, prefix: str) -> Tensors:
    """A keyframe's members, its observation's and its camera's, whose names all differ."""
    tensors: Tensors = {}
    for name, member in vars(value).items():
        if is_dataclass(member):
            tensors |= flatten(member, prefix)
        else:
            tensors[prefix + name] = np.frombuffer(member, np.uint8) if name == "jpeg" else np.array(member)
    return tensors


def keyframe_from(tensors: Tensors, prefix: str) -> Keyframe:
    return _built(Keyframe, tensors, prefix)


def _built(kind: type, tensors: Tensors, prefix: str) -> Any:
    nested = {"observation": FloorEdge if f"{prefix}rows" in tensors else RangeFan, "camera": Camera}

    def member(name: str) -> object:
        if name in nested:
            return _built(nested[name], tensors, prefix)
        tensor = tensors[prefix + name]
        return tensor.tobytes() if name == "jpeg" else tensor if tensor.ndim else tensor.item()

    return kind(*(member(field.name) for field in fields(kind)))
