"""Calibrations and trips as bytes, for disk and wire alike: safetensors, with JSON in the tensor "about"."""

import json
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from gmc_ros.adaptation.fit import Adaptation
from gmc_ros.errors import GmcError
from gmc_ros.geometry.camera import Camera
from gmc_ros.localization.calibration import Calibration
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.record import Keyframe, Observation, Record

VERSION = 1
Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class Identity:
    """What a calibration was learned on."""

    base_frame: str
    sensor: str


@dataclass(frozen=True)
class Learned:
    identity: Identity
    adaptation: Adaptation
    until: float  # the last stamp that it was learned from

    def calibration_for(self, identity: Identity, source: str) -> Calibration:
        """The wheels' part serves any sensor of the same robot; tilt and time offset only their own."""
        if identity.base_frame != self.identity.base_frame:
            raise GmcError(
                f"{source} is for a robot with base frame '{self.identity.base_frame}',"
                f" not '{identity.base_frame}': adapt this robot on its own"
            )
        calibration = self.adaptation.calibration
        return calibration if identity.sensor == self.identity.sensor else Calibration(calibration.head)


@dataclass(frozen=True)
class Trip:
    identity: Identity
    start: Calibration  # the robot's at launch, which adaptation has to beat
    record: Record


def encode_learned(learned: Learned) -> bytes:
    adaptation = learned.adaptation
    about = {"adopted": adaptation.adopted, "verdict": adaptation.verdict, "until": learned.until}
    return _encode(learned.identity, adaptation.calibration, about, {})


def decode_learned(data: bytes, source: str) -> Learned:
    identity, calibration, about, _ = _decode(data, source, "verdict")
    return Learned(identity, Adaptation(calibration, about["adopted"], about["verdict"]), about["until"])


def encode_trip(trip: Trip) -> bytes:
    record = trip.record
    tensors = {"stamps": np.array(record.stamps), "odometry": np.array(record.odometry)}
    for index, keyframe in enumerate(record.keyframes):
        tensors |= _flatten(keyframe.observation, f"{index}.")
        tensors[f"{index}.jpeg"] = np.frombuffer(keyframe.jpeg, np.uint8)
    return _encode(trip.identity, trip.start, {"keyframes": record.keyframe_stamps.tolist()}, tensors)


def decode_trip(data: bytes, source: str) -> Trip:
    identity, start, about, tensors = _decode(data, source, "keyframes")
    keyframes = [
        Keyframe(stamp, _observation(tensors, f"{index}."), tensors[f"{index}.jpeg"].tobytes())
        for index, stamp in enumerate(about["keyframes"])
    ]
    return Trip(identity, start, Record(tensors["stamps"].tolist(), list(tensors["odometry"]), keyframes))


def _encode(identity: Identity, calibration: Calibration, about: dict[str, Any], tensors: Tensors) -> bytes:
    about = {"version": VERSION, "base_frame": identity.base_frame, "sensor": identity.sensor, **about}
    tensors = tensors | {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "parameters": calibration.parameters,
        "noise": calibration.noise,
    }
    return save({name: np.array(tensor, order="C") for name, tensor in tensors.items()})


def _decode(data: bytes, source: str, key: str) -> tuple[Identity, Calibration, dict[str, Any], Tensors]:
    """`key` is an entry of "about" that only the wanted kind of data has."""
    try:
        tensors = load(data)
        about = json.loads(tensors["about"].tobytes())
        if about["version"] > VERSION:
            raise GmcError(f"{source} has format version {about['version']}: upgrade gmc_ros to read it")
        if key not in about or not np.isfinite(tensors["parameters"].sum() + tensors["noise"].sum()):
            raise ValueError
        calibration = Calibration.from_parameters(tensors["parameters"], tensors["noise"])
        return Identity(about["base_frame"], about["sensor"]), calibration, about, tensors
    except (SafetensorError, KeyError, ValueError) as error:
        raise GmcError(f"{source} is damaged or not from gmc_ros: move it away and adapt again") from error


def _flatten(value: Observation | Camera, prefix: str) -> Tensors:
    tensors: Tensors = {}
    for name, member in vars(value).items():
        tensors |= (
            _flatten(member, prefix) if isinstance(member, Camera) else {prefix + name: np.array(member)}
        )
    return tensors


def _observation(tensors: Tensors, prefix: str) -> Observation:
    def members(kind: type) -> list[Any]:
        stored = [tensors[prefix + field.name] for field in fields(kind)]
        return [tensor if tensor.ndim else tensor.item() for tensor in stored]

    if f"{prefix}rows" in tensors:
        return FloorEdge(Camera(*members(Camera)), tensors[f"{prefix}rows"], tensors[f"{prefix}row_sigmas"])
    return RangeFan(*members(RangeFan))
