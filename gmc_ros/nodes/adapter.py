"""The adapter node: trips in, calibrations out. It shares nothing with the mapper but topics."""

import time
from collections import deque

import torch
from std_msgs.msg import UInt8MultiArray

from gmc_ros.adaptation.fit import adapt
from gmc_ros.device import choose_device
from gmc_ros.errors import GmcError
from gmc_ros.nodes.base import KEPT_TRIPS, BaseNode, latched
from gmc_ros.nodes.conversions import bytes_message
from gmc_ros.storage.formats import Learned, Trip, decode_trip, encode_learned


class Adapter(BaseNode):
    def __init__(self) -> None:
        super().__init__("adapter")
        torch.set_num_threads(1)  # the other cores stay with the mapper
        self._device = choose_device(self.parameter("device", "auto"))
        self._trips: deque[Trip] = deque(maxlen=KEPT_TRIPS)
        self._fresh = False
        self._calibration = self.create_publisher(UInt8MultiArray, "calibration", latched())
        self.create_subscription(UInt8MultiArray, "trips", self._on_trip, latched(KEPT_TRIPS))
        # Fitting from a timer lets trips that arrive together share one fit.
        self.every(0.2, self._fit)
        self.log.info(f"Waiting for trips; fitting on {self._device}")

    def _on_trip(self, message: UInt8MultiArray) -> None:
        try:
            self._trips.append(decode_trip(bytes(message.data), "a trip"))
            self._fresh = True
        except GmcError as error:
            self.log.error(str(error))

    def _fit(self) -> None:
        if not self._fresh:
            return
        self._fresh, began, newest = False, time.monotonic(), self._trips[-1]
        records = [trip.record for trip in self._trips if trip.identity == newest.identity]
        learned = Learned(
            newest.identity, adapt(records, newest.start, self._device), newest.record.stamps[-1]
        )
        self._calibration.publish(bytes_message(encode_learned(learned)))
        self.log.info(f"Fitted {len(records)} trip(s) in {time.monotonic() - began:.1f} s")
