"""The adaptation methods, by the names that users choose them with."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gmc_ros.adaptation.fit import Progress, adapt
from gmc_ros.adaptation.validation import Adaptation
from gmc_ros.adaptation.vision.exam import Sight
from gmc_ros.adaptation.vision.teaching import teach
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import LinearHead, LocalizationHead
from gmc_ros.perception.sensing import perceived_again
from gmc_ros.record import Record

METHODS = ("fast", "paper", "moda")


class Method(NamedTuple):
    """Both stages take records, a calibration, a device and a progress bar."""

    head: type[LocalizationHead]
    adapt: Callable[..., Adaptation]
    adapt_vision: Callable[..., Sight] | None = None

    def untrained(self) -> Calibration:
        return Calibration(self.head())

    def adapt_all(
        self, records: Sequence[Record], start: Calibration, device: str = "cpu", progress: Progress = iter
    ) -> tuple[Adaptation, Sequence[Record]]:
        """Vision, then the head. Also returns the records as the resulting vision sees them."""
        if not self.adapt_vision:
            return self.adapt(records, start, device, progress), records
        # Vision is taught and examined on metric motion, which the linear head gives soonest.
        is_linear = self.head is LinearHead
        metric = adapt(records, start if is_linear else Calibration(vision=start.vision), progress)
        sight = self.adapt_vision(records, metric.calibration, device, progress)
        if sight.adopted:
            records = [perceived_again(record, sight.vision) for record in records]
            start = replace(start, vision=sight.vision)
        fitted = metric if is_linear and not sight.adopted else self.adapt(records, start, device, progress)
        verdict = f"{fitted.verdict} {sight.verdict}".strip()
        return replace(fitted, adopted=fitted.adopted or sight.adopted, verdict=verdict), records


def method_named(name: str) -> Method:
    if name == "fast":
        return Method(LinearHead, _fit, teach)
    # Only these need PyTorch from the start, which takes seconds to load.
    from gmc_ros.adaptation.moda.stages import dynamics_stage, visual_stage
    from gmc_ros.adaptation.paper import adapt_as_paper
    from gmc_ros.localization.conv_head import ConvHead, ModaHead

    return {
        "paper": Method(ConvHead, adapt_as_paper),
        "moda": Method(ModaHead, dynamics_stage, visual_stage),
    }[name]


def _fit(
    records: Sequence[Record], start: Calibration, device: str = "cpu", progress: Progress = iter
) -> Adaptation:
    return adapt(records, start, progress)
