"""The adaptation methods, by the names that users choose them with."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from gmc_ros.adaptation.fit import adapt
from gmc_ros.adaptation.paper import adapt_as_paper
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.conv_head import ConvHead
from gmc_ros.localization.head import LinearHead, LocalizationHead


class Method(NamedTuple):
    head: type[LocalizationHead]
    adapt: Callable[..., Adaptation]  # (records, start, device, progress)

    def untrained(self) -> Calibration:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return Calibration(self.head())


METHODS = {"fast": Method(LinearHead, adapt), "paper": Method(ConvHead, adapt_as_paper)}
