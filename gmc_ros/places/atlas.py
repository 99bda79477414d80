"""The places of a building, and where the robot is among them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.places.closure import measure
from gmc_ros.places.doubts import Doubts, clashes
from gmc_ros.places.graph import PoseGraph
from gmc_ros.places.place import Agreement, Glimpse, Place
from gmc_ros.places.recognition import recognise
from gmc_ros.places.search import MAX_RANGE, Patch
from gmc_ros.places.survey import Survey
from gmc_ros.places.trail import Trail
from gmc_ros.record import Keyframe

PLACE_DISTANCE, PLACE_ANGLE = 0.45, np.radians(18)
AT_REST = 0.03  # metres and radians
RECENT = 8  # places that the tracker has matched already
NEARBY, TWIN = 3.0, 1.0  # metres between viewpoints that can be matched, and that show the same
SURE = 0.25  # metres of doubt up to which two places can be matched without a search
SOLVE_EVERY, SEARCH_EVERY, WORTH_SOLVING = 10, 3, 4.0
PATCH_PLACES, PATCH_SIGMA = 25, 0.2
LEAST_WINDOW = np.array([0.6, 0.6, 0.1])
ANYWHERE = np.diag([100.0, 100.0, 3.0]) ** 2
HORIZON = 400  # the latest places are all kept
WITNESSES = 4  # places that a new one must fit

State = Literal["tracking", "doubting", "hinted", "lost"]


@dataclass
class News:
    """By the numbers of this run's keyframes."""

    closures: list[tuple[int, int, Link]] = field(default_factory=list)  # negative: one of a saved map's
    forgotten: list[int] = field(default_factory=list)  # which the map no longer needs
    breaks: list[int] = field(default_factory=list)  # which came after the robot was carried


class Atlas:
    def __init__(self, saved: Survey | None = None, grows: bool = True) -> None:
        """In a saved map the robot begins lost. Unless it `grows`, the map stays as it is."""
        saved = saved or Survey([], np.zeros((0, 3)), {})
        self.places = saved.renumbered()
        self.graph, self.grows = PoseGraph(saved.poses, saved.links, 1 if grows else len(self.places)), grows
        self.trail = Trail()
        self._saved = len(self.places)
        self._adrift = self._saved or None  # while lost: the first place that is not joined to the map
        self._since = Link(covariance=ANYWHERE) if self.places else Link()  # from the last place
        self._news, self._doubts = News(), Doubts()
        self._hint: Link | None = None  # of the last place
        self._known: Patch | None = None
        self._unsearched = 0
        self.is_unbroken = not self.places  # the tracker has followed the robot from the map's origin
        self.solve()

    @property
    def is_lost(self) -> bool:
        return self._adrift is not None

    @property
    def state(self) -> State:
        if self.is_lost:
            return "hinted" if self._hint else "lost"
        return "doubting" if self._doubts.are_fresh else "tracking"

    @property
    def mapped(self) -> int:
        """How many of the first places make up the map."""
        return (self._adrift or len(self.places)) if self.grows else self._saved

    def estimate(self) -> Link:
        """Of the last keyframe."""
        last = self._hint or Link(self.graph.poses[0]).then(self.graph.between(0, len(self.places) - 1))
        return last.then(self._since)

    def take_news(self) -> News:
        news, self._news = self._news, News()
        return news

    def add(self, keyframe: Keyframe, step: Link, may_search: bool = True, looks: bool = True) -> None:
        """`step` leads from the keyframe before. Unless it `looks`, the atlas only follows the steps."""
        self._since = self._since.then(step)
        x, y, yaw = self._since.motion
        is_far = np.hypot(x, y) > PLACE_DISTANCE or abs(yaw) > PLACE_ANGLE
        # A keyframe at rest is taken only to settle a doubt.
        if is_place := is_far or self.is_lost or not self.places or np.abs(step.motion).max() < AT_REST:
            self.graph.append(self._since)
            self.places.append(Place([]))
            self._hint, self._since = self._hint and self._hint.then(self._since), Link()
        kept = replace(keyframe, jpeg=keyframe.jpeg if is_place else b"", flow=np.zeros((0, 8)))
        self.places[-1].glimpses.append(Glimpse(len(self.trail), self._since.motion, kept))
        self.trail.add(len(self.places) - 1, self._since.motion)
        if is_place and (looks or self._saved):
            self._settle(may_search)
            self._retire()

    def hint(self, estimate: Link) -> None:
        """The user says that the last keyframe was about here. It counts once the map confirms it."""
        if not self.is_lost and len(self.places) > len(self._doubts) + 1:
            self._lose(len(self.places) - max(len(self._doubts), 1))
        if self._adrift and len(self.trail):
            self._hint = estimate.then(Link(se2.inverse(self._since.motion)))
            self.graph.move(self._adrift, self._hint.motion)
            self._find_itself()

    def solve(self) -> None:
        self.graph.optimise()
        self._unsolved = 0

    def remount(self, mounted: Callable[[Keyframe], Keyframe]) -> None:
        """Changes this run's keyframes."""

        def changed(glimpses: list[Glimpse]) -> list[Glimpse]:
            return [g._replace(keyframe=mounted(g.keyframe)) if g.number >= 0 else g for g in glimpses]

        self.places = [Place(changed(place.glimpses), changed(place.revisit)) for place in self.places]

    def survey(self) -> Survey:
        """Without the places that are not joined to the map."""
        count = self.mapped
        links = {pair: link for pair, link in self.graph.links.items() if pair[1] < count}
        return Survey(self.places[:count], self.graph.poses[:count].copy(), links)

    def _settle(self, may_search: bool) -> None:
        self._unsolved, self._unsearched = self._unsolved + 1, self._unsearched + 1
        self._check_for_a_break()
        if self.is_lost and may_search:
            self._find_itself()
        if not self.is_lost:
            self._close_loops(may_search)

    def _distances(self, index: int, others: np.ndarray) -> np.ndarray:
        """Between viewpoints: a camera must also look the same way."""
        poses, focus = self.graph.poses, self.places[index].focus
        foci = se2.rotate(poses[others, 2], focus) - se2.rotate(poses[index, 2], focus)
        return np.linalg.norm(poses[others, :2] - poses[index, :2], axis=1) + np.linalg.norm(foci, axis=1)

    def _close_loops(self, may_search: bool) -> None:
        last = len(self.places) - 1
        older = np.arange(max(last - RECENT, min(self._saved, last)) if self.grows else self._saved)
        older = older[self._distances(last, older) < NEARBY + MAX_RANGE]
        distances, sigmas = self._distances(last, older), self.graph.sigmas(older, last)
        unsure = (sigmas >= SURE) & (distances < NEARBY / 2 + 2 * sigmas)
        if may_search and unsure.any() and self._unsearched >= SEARCH_EVERY:
            self._search_near(older[unsure][distances[unsure].argmin()])
            sigmas = self.graph.sigmas(older, last)
        near = np.flatnonzero((sigmas < SURE) & (distances < NEARBY))
        if len(near):
            # The nearest matches best, and the oldest has drifted least.
            oldest = near[distances[near] < distances[near].min() + NEARBY / 4][0]
            for other in np.unique(older[[near[distances[near].argmin()], oldest]]).tolist():
                guess = self.graph.between(other, last)
                if link := measure(self.places[other], self.places[last], guess):
                    self._close(other, link, link.surprise(Link(guess.motion)) > WORTH_SOLVING)
                    if self._unsolved >= SOLVE_EVERY:
                        self.solve()

    def _close(self, other: int, link: Link, is_urgent: bool) -> None:
        self.graph.join(other, len(self.places) - 1, link)
        self._news.closures.append((self.places[other].glimpses[0].number, len(self.trail) - 1, link))
        self._unsolved += SOLVE_EVERY * is_urgent

    def _patch(self, indices: np.ndarray, origin: np.ndarray) -> Patch:
        return Patch(
            [self.places[index] for index in indices], se2.between(origin, self.graph.poses[indices])
        )

    def _recent(self) -> Patch:
        last = len(self.places) - 1
        latest = np.arange(max(last - PATCH_PLACES, self._adrift or 0), last + 1)
        return self._patch(latest[self.graph.sigmas(latest, last) < PATCH_SIGMA], self.graph.poses[last])

    def _search_near(self, other: int) -> None:
        """Among the places around another, which the robot may have come back to."""
        last, poses, self._unsearched = len(self.places) - 1, self.graph.poses, 0
        guess = self.graph.between(other, last)
        window = LEAST_WINDOW + 3 * np.sqrt(np.diag(guess.covariance))
        around = np.flatnonzero(
            np.linalg.norm(poses[:last, :2] - poses[last, :2], axis=1) < window.max() + MAX_RANGE
        )
        around = around[self.graph.sigmas(around, other) < self.graph.sigmas(around, last) / 2]
        if link := recognise(self._patch(around, poses[other]), self._recent(), guess.motion, window):
            self._close(other, link, True)
            self.solve()

    def _find_itself(self) -> None:
        assert self._adrift is not None
        self._known = known = self._known or self._patch(np.arange(self.mapped), np.zeros(3))
        recent, found = self._recent(), None
        for guess in filter(None, [self._hint, Link(covariance=ANYWHERE)]):
            window = LEAST_WINDOW + 3 * np.sqrt(np.diag(guess.covariance))
            found = found or recognise(known, recent, guess.motion, window)
        if found:
            self.graph.move(self._adrift, found.motion)
            nearest = int(self._distances(len(self.places) - 1, np.arange(self.mapped)).argmin())
            self.graph.join(
                nearest, len(self.places) - 1, Link(se2.inverse(self.graph.poses[nearest])).then(found)
            )
            self._adrift = self._hint = self._known = None
            self.solve()

    def _agreement(self, earlier: int, later: int, slack: float = 0.0) -> Agreement:
        motion = se2.between(self.graph.poses[earlier], self.graph.poses[later])
        return self.places[earlier].compare(self.places[later], motion, slack)

    def _witnessed(self, count: int) -> Agreement:
        """The last place, by the nearest of the first `count`."""
        last, before = len(self.places) - 1, np.arange(count)
        before = before[np.argsort(self._distances(last, before))[:WITNESSES]]
        sigmas = zip(before, self.graph.sigmas(before, last), strict=True)
        return Agreement.total(
            [self._agreement(other, last, sigma) for other, sigma in sigmas if sigma < 3 * SURE]
        )

    def _check_for_a_break(self) -> None:
        doubts = self._doubts
        if not self.is_lost:
            trusted = len(self.places) - 1 - len(doubts)
            doubts.note(self._witnessed(trusted - PATCH_PLACES), lambda: self._witnessed(trusted))
            if doubts.are_confirmed:
                # The break may lie anywhere among the places that nothing vouched for.
                if (unvouched := min(doubts.unvouched, trusted - max(self._saved, 1))) > 0:
                    self._lose(trusted - unvouched)
                self._lose(trusted)
        # It may still be in someone's arms.
        last = len(self.places) - 1
        for index in range(last, max(self._adrift or last, last - WITNESSES), -1):
            if clashes(self._agreement(index - 1, index)):
                return self._lose(index)
        return None

    def _lose(self, first: int) -> None:
        poses, before = self.graph.poses, self.places[first - 1]
        self.graph.cut(first, Link(se2.between(poses[first - 1], poses[first]), ANYWHERE))
        self._news.breaks.append(self.places[first].glimpses[0].number)
        before.glimpses = before.glimpses[:1]  # the others may have come after the break
        # What was seen between two breaks can never be placed.
        for index in reversed(range(self._adrift or first, first)):
            self._merge(index, int(self.graph.neighbours(index).min()), keeps_views=False)
        self._adrift, self._hint = self._adrift or first, None
        self._doubts.clear()
        self.is_unbroken = False
        self.solve()

    def _retire(self) -> None:
        """A place that shows what an older one does is merged into it, so a known room adds nothing."""
        index = len(self.places) - 1 - HORIZON
        if index <= max(self._saved, self._adrift or 0):
            return
        others = self.graph.neighbours(index)
        others = others[others < index]
        distances = self._distances(index, others)
        if len(others) and (not self.grows or distances.min() < TWIN):
            self._merge(index, int(others[distances.argmin()]), keeps_views=self.grows)

    def _merge(self, gone: int, heir: int, keeps_views: bool) -> None:
        offset = se2.between(self.graph.poses[heir], self.graph.poses[gone])
        place = self.places.pop(gone)
        dropped, kept = place.glimpses, place.revisit
        if keeps_views:
            moved = [g._replace(offset=se2.compose(offset, g.offset)) for g in place.glimpses]
            dropped, self.places[heir].revisit = self.places[heir].revisit, moved
        self._news.forgotten += [glimpse.number for glimpse in dropped + kept if glimpse.number >= 0]
        self.trail.merge(gone, heir, offset)
        self.graph.merge(gone, heir)
