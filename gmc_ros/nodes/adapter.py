"""The adapter node: trips in, calibrations out. It shares nothing with the mapper but topics."""

import time
from collections import deque
from collections.abc import Iterator, Sequence

import torch
from std_msgs.msg import UInt8MultiArray

from gmc_ros.adaptation.methods import METHODS
from gmc_ros.device import choose_device
from gmc_ros.nodes.base import KEPT_TRIPS, BaseNode, latched
from gmc_ros.nodes.conversions import bytes_message
from gmc_ros.record import Record
from gmc_ros.storage.formats import Learned, decode_learned, decode_trip, encode_learned


class Adapter(BaseNode):
    node_name = "adapter"

    def __init__(self) -> None:
        super().__init__()
        torch.set_num_threads(1)  # the other cores stay with the mapper
        self._device = choose_device(self.parameter("device", "auto"))
        self._trips: deque[Record] = deque(maxlen=KEPT_TRIPS)
        self._start: Learned | None = None
        self._fresh = False
        self._calibration = self.create_publisher(UInt8MultiArray, "calibration", latched())
        self.create_subscription(UInt8MultiArray, "calibration/start", self._on_start, latched())
        self.create_subscription(UInt8MultiArray, "trips", self._on_trip, latched(KEPT_TRIPS))
        # Fitting from a timer lets trips that arrive together share one fit.
        self.every(0.2, self._fit)
        self.log.info(f"Waiting for trips; fitting on {self._device}")

    def _on_start(self, message: UInt8MultiArray) -> None:
        """The calibration that the mapper began with. Its head says which method to use."""
        if self._start:
            self._trips.clear()  # they were rolled back, or came from the mapper before this one
        self._start = decode_learned(bytes(message.data), "the mapper's calibration")

    def _on_trip(self, message: UInt8MultiArray) -> None:
        self._trips.append(decode_trip(bytes(message.data), "the mapper's trip"))
        self._fresh = True

    def _fit(self) -> None:
        if not (self._fresh and self._start and self._trips):
            return
        self._fresh, began, start = False, time.monotonic(), self._start.adaptation.calibration
        adaptation = METHODS[start.head.method].adapt(self._trips, start, self._device, self._until_signalled)
        learned = Learned(self._start.identity, adaptation, self._trips[-1].stamps[-1])
        self._calibration.publish(bytes_message(encode_learned(learned)))
        self.log.info(f"Fitted {len(self._trips)} trip(s) in {time.monotonic() - began:.1f} s")

    def _until_signalled(self, steps: Sequence) -> Iterator:
        for step in steps:
            if self.finished.is_set():
                raise SystemExit
            yield step
