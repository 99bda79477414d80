"""Notices that the robot was carried: it sees walls where there was floor, and floor where there were walls.

Someone who steps into view causes only the first, and someone who leaves only the second.
"""

from collections.abc import Callable

from gmc_ros.places.place import Agreement

MIN_PLACES, MAX_PLACES = 4, 30
MIN_POINTS = 30


def clashes(agreement: Agreement) -> bool:
    return agreement.conflicts > (agreement.same + MIN_POINTS) / 3


def clashes_both_ways(agreement: Agreement) -> bool:
    return clashes(agreement) and min(agreement.appeared, agreement.vanished) > MIN_POINTS / 5


def fits(agreement: Agreement) -> bool:
    return agreement.same > 6 * agreement.conflicts + MIN_POINTS


class Doubts(list[Agreement]):
    """For each of the latest places since they stopped fitting, how it agrees with those before."""

    unvouched = 0  # places before those, which the older map neither confirmed nor refuted
    is_torn = began_torn = False  # the picture lost all its corners at once: just now, or as the doubts began
    _corners = 0

    def note_corners(self, count: int) -> None:
        """Of each keyframe."""
        self.is_torn, self._corners = self._corners >= MIN_POINTS and count < self._corners / 10, count

    def note(self, older: Agreement, nearest: Callable[[], Agreement]) -> None:
        """The older map is the better witness, as the nearest places may have come after the break."""
        agreement = older if sum(older) > MIN_POINTS else nearest()
        if fits(agreement) or len(self) >= MAX_PLACES:
            self.clear()
        elif self or self.is_torn or clashes(agreement):
            self.append(agreement)
        self.began_torn = bool(self) and (self.began_torn or self.is_torn)
        if fits(older) or self.is_torn:
            self.unvouched = 0
        elif not self:
            self.unvouched = min(self.unvouched + 1, 2 * MIN_PLACES)

    @property
    def are_fresh(self) -> bool:
        """Whether another view, even at rest, may settle them."""
        return 0 < len(self) < MIN_PLACES

    @property
    def are_confirmed(self) -> bool:
        total = Agreement.total(self)
        # Whatever else may leave, walls do not.
        has_no_walls = len(self) >= 2 * MIN_PLACES and total.vanished > 2 * total.same + 3 * MIN_POINTS
        is_elsewhere = min(total.appeared, total.vanished) > max(MIN_POINTS, total.same / 20)
        return has_no_walls or (len(self) >= MIN_PLACES and is_elsewhere)
