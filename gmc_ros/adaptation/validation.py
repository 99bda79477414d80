"""Adaptation proposes, validation decides: the same way for every method."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.localization.calibration import Calibration

MIN_GAIN = 5.0  # log-likelihood


@dataclass(frozen=True)
class Adaptation:
    calibration: Calibration  # the one to use from now on
    adopted: bool  # if not, `calibration` corrects just as the one that adaptation started from
    verdict: str
    enough: bool = False  # more driving would not help


def decide(candidate: Calibration, start: Calibration, gains: np.ndarray) -> Adaptation:
    """`gains` say how much likelier each held-out stretch is under the candidate than under `start`."""
    tally = f"{np.sum(gains > 0)} of {len(gains)} held-out stretches"
    if gains.sum() >= MIN_GAIN and np.mean(gains > 0) >= 0.5:
        return Adaptation(candidate, True, f"Adopted: the maps agree better on {tally}.")
    return Adaptation(
        start, False, f"Nothing to learn: the best correction gained too little (it won on {tally})."
    )
