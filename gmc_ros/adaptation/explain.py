"""A calibration in plain words."""

import numpy as np

from gmc_ros.localization.calibration import Calibration


def explain(calibration: Calibration) -> list[str]:
    """One sentence for each fault that it corrects; none for those too small to print."""
    forward, leftward, yaw = calibration.head.weight.cpu().numpy()
    quarter_turn_cm = 100 * np.pi / 2

    def excess(correction: float) -> float:
        return 100 * (1 / (1 + correction) - 1)

    findings = [
        (excess(forward[0]), "Distances read {:.1f} % too {}", "long", "short"),
        (excess(yaw[1]), "Left turns read {:.1f} % too {}", "large", "small"),
        (excess(-yaw[2]), "Right turns read {:.1f} % too {}", "large", "small"),
        (
            -np.degrees(yaw[0]),
            "Driving straight reads as a turn of {:.1f}° a metre to the {}",
            "left",
            "right",
        ),
        (
            -100 * leftward[0],
            "Driving straight reads as a slide of {:.1f} cm a metre to the {}",
            "left",
            "right",
        ),
    ]
    for column, side in ((1, "left"), (2, "right")):
        turn = f"A 90° {side} turn reads as moving {{:.1f}} cm too far {{}}"
        findings.append((-quarter_turn_cm * forward[column], turn, "forwards", "backwards"))
        findings.append((-quarter_turn_cm * leftward[column], turn, "to the left", "to the right"))
    findings += [
        (np.degrees(calibration.tilt), "The camera looks {:.1f}° further {} than TF says", "down", "up"),
        (-1000 * calibration.time_offset, "The sensor's stamps are {:.0f} ms {}", "late", "early"),
    ]
    return [
        sentence.format(abs(amount), above if amount > 0 else below) + "."
        for amount, sentence, above, below in findings
        if abs(amount) >= 0.05
    ]
