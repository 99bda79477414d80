"""A calibration in plain words."""

import numpy as np

from gmc_ros.localization.calibration import Calibration

QUARTER_TURN_CM = 100 * np.pi / 2
DEGREES = np.degrees(1)


def _findings(parameters: np.ndarray) -> list[tuple[float, str, str, str]]:
    """Each fault's size, its sentence, and the words for a size above and below zero."""
    forward, leftward, yaw, (tilt, time_offset, mount_yaw) = parameters.reshape(4, 3)

    def excess(correction: float) -> float:
        return 100 * (1 / (1 + correction) - 1)

    straight, turn = "Driving straight reads as a", "A 90° {} turn reads as moving {{:.1f}} cm too far {{}}"
    return [
        (excess(forward[0]), "Distances read {:.1f} % too {}", "long", "short"),
        (excess(yaw[1]), "Left turns read {:.1f} % too {}", "large", "small"),
        (excess(-yaw[2]), "Right turns read {:.1f} % too {}", "large", "small"),
        (-DEGREES * yaw[0], straight + " turn of {:.1f}° a metre to the {}", "left", "right"),
        (-100 * leftward[0], straight + " slide of {:.1f} cm a metre to the {}", "left", "right"),
        (-QUARTER_TURN_CM * forward[1], turn.format("left"), "forwards", "backwards"),
        (-QUARTER_TURN_CM * leftward[1], turn.format("left"), "to the left", "to the right"),
        (-QUARTER_TURN_CM * forward[2], turn.format("right"), "forwards", "backwards"),
        (-QUARTER_TURN_CM * leftward[2], turn.format("right"), "to the left", "to the right"),
        (DEGREES * tilt, "The camera looks {:.1f}° further {} than TF says", "down", "up"),
        (DEGREES * mount_yaw, "The sensor looks {:.1f}° further {} than TF says", "left", "right"),
        (-1000 * time_offset, "The sensor's stamps are {:.0f} ms {}", "late", "early"),
    ]


def explain(calibration: Calibration) -> list[str]:
    """A sentence for each fault that it corrects, with two standard deviations; none for the tiniest."""
    parameters, sigmas = calibration.parameters, np.sqrt(np.diag(calibration.covariance))
    sentences = []
    for (size, sentence, above, below), (other, *_) in zip(
        _findings(parameters), _findings(parameters + 2 * sigmas), strict=True
    ):
        if abs(size) >= 0.05:
            doubt = f" (± {max(abs(other - size), 0.1):.1f})" if other != size else ""
            sentences.append(sentence.format(abs(size), above if size > 0 else below) + doubt + ".")
    return sentences
