"""Notices that the robot was carried: it sees walls where there was floor, and floor where there were walls.

Someone who steps into view causes only the first, and someone who leaves only the second.
"""

from gmc_ros.places.place import Agreement

MIN_PLACES, MAX_PLACES = 4, 15
MIN_POINTS = 30


def clashes(agreement: Agreement) -> bool:
    return agreement.conflicts > agreement.same + MIN_POINTS / 3


def is_elsewhere(agreement: Agreement, least: float = MIN_POINTS) -> bool:
    return min(agreement.appeared, agreement.vanished) > max(least, agreement.same / 3)


class Doubts(list[Agreement]):
    """For each of the latest places since they stopped fitting, how it agrees with those before."""

    def note(self, agreement: Agreement) -> None:
        if agreement.same > 2 * agreement.conflicts + MIN_POINTS or len(self) >= MAX_PLACES:
            self.clear()
        elif self or clashes(agreement):
            self.append(agreement)

    @property
    def are_fresh(self) -> bool:
        """Whether another view, even at rest, may settle them."""
        return 0 < len(self) < MIN_PLACES

    @property
    def are_confirmed(self) -> bool:
        return len(self) >= MIN_PLACES and is_elsewhere(Agreement.total(self))
