"""Calibrations and trips as bytes, for disk and wire alike."""

from dataclasses import asdict, dataclass

import numpy as np

from gmc_ros.adaptation.methods import method_named
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.errors import GmcError
from gmc_ros.geometry.link import Link
from gmc_ros.localization.calibration import TILT, Calibration
from gmc_ros.perception.vision import Vision
from gmc_ros.record import Loop, Record
from gmc_ros.storage.tensors import Format, Tensors, flatten, keyframe_from

FORMAT = Format(version=2, remedy="move it away and adapt again")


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
        """The wheels' part serves any sensor of the same robot; the sensor's part only its own."""
        if not _same_base(identity.base_frame, self.identity.base_frame):
            raise GmcError(
                f"{source} is for a robot with base frame '{self.identity.base_frame}',"
                f" not '{identity.base_frame}': adapt this robot on its own"
            )
        calibration = self.adaptation.calibration
        return calibration if identity.sensor == self.identity.sensor else Calibration(calibration.head)


def _same_base(*frames: str) -> bool:
    """Headers often lack TF's prefix, and the footprint is the base seen from above."""
    short, long = sorted((frame.replace("base_footprint", "base_link") for frame in frames), key=len)
    return f"/{long}".endswith(f"/{short}")


def encode_learned(learned: Learned) -> bytes:
    adaptation, calibration = learned.adaptation, learned.adaptation.calibration
    about = asdict(learned.identity) | {"method": calibration.head.method, "until": learned.until}
    about |= {"adopted": adaptation.adopted, "verdict": adaptation.verdict, "enough": adaptation.enough}
    tensors = {f"head.{name}": array for name, array in calibration.head.arrays().items()}
    if calibration.vision:
        tensors |= {f"vision.{name}": array for name, array in calibration.vision.weights.items()}
    return FORMAT.encode(
        about, tensors | {"sensor": calibration.parameters[TILT:], "covariance": calibration.covariance}
    )


def decode_learned(data: bytes, source: str) -> Learned:
    with FORMAT.decoding(data, source) as (about, tensors):
        head = method_named(about["method"]).head()
        head.restore(_within(tensors, "head."))
        tilt, time_offset, yaw = tensors["sensor"].tolist()
        vision = Vision.checked(seeing) if (seeing := _within(tensors, "vision.")) else None
        calibration = Calibration(head, tilt, time_offset, yaw, tensors["covariance"], vision)
        adaptation = Adaptation(calibration, about["adopted"], about["verdict"], about["enough"])
        return Learned(Identity(about["base_frame"], about["sensor"]), adaptation, about["until"])


def _within(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): one for name, one in tensors.items() if name.startswith(prefix)}


def encode_trip(record: Record) -> bytes:
    tensors = {"stamps": np.array(record.stamps), "odometry": np.array(record.odometry)}
    for index, keyframe in enumerate(record.keyframes + record.ranges):
        tensors |= flatten(keyframe, f"{index}.")
    counts = {"keyframes": len(record.keyframes), "ranges": len(record.ranges)}
    loops = [
        [start, end, link.motion.tolist(), link.covariance.tolist()] for start, end, link in record.loops
    ]
    return FORMAT.encode(counts | {"faults": record.faults} | ({"loops": loops} if loops else {}), tensors)


def decode_trip(data: bytes, source: str) -> Record:
    with FORMAT.decoding(data, source) as (about, tensors):
        count, odometry = about["keyframes"], list(tensors["odometry"])
        both = [keyframe_from(tensors, f"{index}.") for index in range(count + about["ranges"])]
        loops = [Loop(start, end, Link(*map(np.array, link))) for start, end, *link in about.get("loops", [])]
        return Record(
            tensors["stamps"].tolist(), odometry, both[:count], about["faults"], both[count:], loops
        )
