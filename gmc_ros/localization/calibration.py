from dataclasses import dataclass, field

import numpy as np
import torch

from gmc_ros.geometry import se2
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.record import Record

TILT, TIME_OFFSET = 9, 10  # their places among the parameters, after the head's weights


@dataclass(frozen=True)
class Calibration:
    """All that adaptation learns about a robot. The default changes nothing."""

    head: LocalizationHead = field(default_factory=LocalizationHead)
    tilt: float = 0.0  # radians by which the camera looks further down than TF says
    time_offset: float = 0.0  # seconds to add to the sensor's stamps to put them on the odometry's clock

    @classmethod
    def from_parameters(cls, parameters: np.ndarray, noise: np.ndarray, device: str = "cpu") -> "Calibration":
        head = LocalizationHead().to(device)
        head.weight.copy_(torch.tensor(parameters[:TILT]).view(3, 3))
        head.noise.copy_(torch.tensor(noise))
        return cls(head, float(parameters[TILT]), float(parameters[TIME_OFFSET]))

    @property
    def parameters(self) -> np.ndarray:
        return np.append(self.head.weight.cpu().numpy(), [self.tilt, self.time_offset])

    @property
    def noise(self) -> np.ndarray:
        return self.head.noise.cpu().numpy()

    def path(self, record: Record) -> np.ndarray:
        """A corrected pose for each odometry message, starting at the origin."""
        return se2.integrate(self.head.correct(record.twists())[0])

    def keyframe_poses(self, record: Record, path: np.ndarray) -> np.ndarray:
        return se2.interpolate(np.array(record.stamps), path, record.keyframe_stamps + self.time_offset)
