"""The places of a building, and where the robot is among them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.places.doubts import Doubts, clashes
from gmc_ros.places.graph import NO_LINKS, PoseGraph
from gmc_ros.places.layout import PATCH_PLACES, WITNESSES, Layout, News
from gmc_ros.places.loop_closer import LoopCloser
from gmc_ros.places.place import Glimpse, Place
from gmc_ros.places.recognition import recognise
from gmc_ros.places.search import Patch
from gmc_ros.places.survey import Survey
from gmc_ros.record import Keyframe

PLACE_DISTANCE, PLACE_ANGLE = 0.45, np.radians(18)
AT_REST = 0.03  # metres and radians
RECENT = 3  # places that the tracker has matched already
HORIZON = 400  # the latest places are all kept
TWIN = 1.0  # metres between viewpoints that show the same
SECOND_LOOKS = (4, 10)  # places after a torn picture at which the whole map is searched
SAME_HINT = np.array([0.4, 0.4, np.radians(15)])
ANYWHERE = np.diag([100.0, 100.0, 3.0]) ** 2

State = Literal["tracking", "doubting", "hinted", "lost"]


class Atlas:
    def __init__(self, saved: Survey | None = None, grows: bool = True) -> None:
        """In a saved map the robot begins lost. Unless it `grows`, the map stays as it is."""
        saved = saved or Survey([], np.zeros((0, 3)), NO_LINKS)
        self.grows, self._saved = grows, len(saved.places)
        self.is_unbroken = not self._saved  # the tracker has followed the robot from the map's origin
        self._graph = PoseGraph(saved.poses, saved.links, 1 if grows else self._saved)
        self._layout = Layout(saved.renumbered(), self._graph)
        self._closer, self._doubts = LoopCloser(self._layout), Doubts()
        self._adrift = self._saved  # while lost: the first place that is not joined to the map; else 0
        self._since = Link(covariance=ANYWHERE) if self._saved else Link()  # from the last place
        self._hint: Link | None = None  # of the last place
        self._known: Patch | None = None  # the map, as a search reads it
        self.solve()

    @property
    def is_lost(self) -> bool:
        return bool(self._adrift)

    @property
    def state(self) -> State:
        if self.is_lost:
            return "hinted" if self._hint else "lost"
        return "doubting" if self._doubts.are_fresh else "tracking"

    @property
    def size(self) -> int:
        """How many of the first places make up the map."""
        return (self._adrift or len(self._layout.places)) if self.grows else self._saved

    def estimate(self) -> Link:
        """Of the last keyframe."""
        if not self.size:
            return self._since
        last = self._hint or Link(self._graph.poses[0]).then(self._graph.between(0, self._layout.last))
        return last.then(self._since)

    def keyframe_poses(self) -> np.ndarray:
        return self._layout.trail.poses(self._graph.poses)

    def survey(self) -> Survey:
        """A copy, without the places that are not joined to the map."""
        links = self._graph.links[self._graph.links["ends"][:, 1] < self.size]
        places = [Place(one.glimpses.copy(), one.revisit) for one in self._layout.places[: self.size]]
        return Survey(places, self._graph.poses[: self.size].copy(), links)

    def take_news(self) -> News:
        news, self._layout.news = self._layout.news, News()
        return news

    def add(self, keyframe: Keyframe, step: Link, may_search: bool = True, looks: bool = True) -> None:
        """`step` leads from the keyframe before. Unless it `looks`, the atlas only follows the steps."""
        layout, self._since = self._layout, self._since.then(step)
        self._doubts.note_corners(len(keyframe.flow))
        x, y, yaw = self._since.motion
        is_far = np.hypot(x, y) > PLACE_DISTANCE or abs(yaw) > PLACE_ANGLE
        # A keyframe at rest is taken only to settle a doubt.
        is_wanted = self.is_lost or self._doubts.is_torn or np.abs(step.motion).max() < AT_REST
        if is_place := is_far or is_wanted or not layout.places:
            self._graph.append(self._since)
            layout.places.append(Place([]))
            self._hint, self._since = self._hint and self._hint.then(self._since), Link()
        kept = replace(keyframe, jpeg=keyframe.jpeg if is_place else b"", flow=np.zeros((0, 8)))
        layout.places[-1].glimpses.append(Glimpse(len(layout.trail), self._since.motion, kept))
        layout.trail.add(layout.last, self._since.motion)
        if is_place and (looks or self._saved):
            self._settle(may_search)

    def hint(self, estimate: Link) -> None:
        """The user says that the last keyframe was about here. It counts once the map confirms it."""
        # Nav2's users give a pose by habit, and one that is right must not cost the robot its own.
        gap = np.abs(se2.difference(estimate.motion, self.estimate().motion))
        if self.state == "tracking" and np.all(gap < SAME_HINT):
            return
        if not self.is_lost:
            self._lose(len(self._layout.places) - max(len(self._doubts), 1))
        if self.is_lost:
            self._hint = estimate.then(Link(se2.inverse(self._since.motion)))
            self._graph.move(self._adrift, self._hint.motion)
            self._find_itself()

    def solve(self) -> None:
        self._graph.optimise()

    def remount(self, mounted: Callable[[Keyframe], Keyframe]) -> None:
        """Changes this run's keyframes."""

        def changed(one: Glimpse) -> Glimpse:
            return one._replace(keyframe=mounted(one.keyframe)) if one.number >= 0 else one

        self._layout.places = [place.changed(changed) for place in self._layout.places]

    def _settle(self, may_search: bool) -> None:
        if not self.is_lost:
            self._check_for_a_break()
        if self.is_lost:
            self._check_if_still_carried()
        if self.is_lost and may_search:
            self._find_itself()
        if not self.is_lost:
            self._closer.close(
                max(self._layout.last - RECENT, self._saved) if self.grows else self._saved, may_search
            )
        self._retire()

    def _check_for_a_break(self) -> None:
        layout, doubts = self._layout, self._doubts
        trusted = layout.last - len(doubts)
        doubts.note(layout.witnessed(trusted - PATCH_PLACES), lambda: layout.witnessed(trusted))
        # A camera can imagine walls, but corners that were followed all the way from the origin prove more.
        is_vouched_for = self.is_unbroken and layout.places[-1].keyframe.jpeg and not doubts.began_torn
        if doubts.are_confirmed and not is_vouched_for:
            # The break may lie anywhere among the places that the older map said nothing about.
            if (first := max(trusted - doubts.unvouched, self._saved, 1)) < trusted:
                self._lose(first)
            self._lose(trusted)
        elif doubts.began_torn and len(doubts) in SECOND_LOOKS and self._is_seen_elsewhere(trusted):
            self._lose(trusted)

    def _is_seen_elsewhere(self, first: int) -> bool:
        """Where it now looks beyond the map's rim, nothing contradicts a robot that was carried."""
        known = self._layout.patch(np.arange(min(first, self.size)), np.zeros(3))
        found = recognise(known, self._layout.recent(first), Link(covariance=ANYWHERE))
        return bool(found and np.abs(se2.difference(found.motion, self._graph.poses[-1])).max() > TWIN / 2)

    def _check_if_still_carried(self) -> None:
        for index in range(self._layout.last, max(self._adrift, self._layout.last - WITNESSES), -1):
            if clashes(self._layout.agreement(index - 1, index)):
                self._lose(index)
                break

    def _lose(self, first: int) -> None:
        if not first:
            return
        layout, before = self._layout, self._layout.places[first - 1]
        self._cut(first)
        layout.news.breaks.append(layout.places[first].number)
        if before.number >= 0:
            del before.glimpses[1:]  # they may have come after the break
        # What was seen between two breaks can never be placed.
        for index in reversed(range(self._adrift or first, first)):
            layout.merge(index, int(self._graph.neighbours(index).min()), keeps_views=False)
        self._adrift, self._hint, self._doubts, self.is_unbroken = (
            self._adrift or first,
            None,
            Doubts(),
            False,
        )
        self.solve()

    def _cut(self, first: int) -> None:
        self._graph.cut(first, Link(self._layout.motion(first - 1, first), ANYWHERE))

    def _find_itself(self) -> None:
        layout, mapped = self._layout, np.arange(self.size)
        self._known = known = self._known or layout.patch(mapped, np.zeros(3))
        recent = layout.recent(self._adrift)
        near_hint = self._hint and recognise(known, recent, self._hint)
        if found := near_hint or recognise(known, recent, Link(covariance=ANYWHERE)):
            self._graph.move(self._adrift, found.motion)
            self._cut(self._adrift)
            nearest = int(layout.distances(layout.last, mapped).argmin())
            self._graph.join(nearest, layout.last, Link(se2.inverse(self._graph.poses[nearest])).then(found))
            self._adrift, self._hint, self._known, self._doubts = 0, None, None, Doubts()
            self.solve()

    def _retire(self) -> None:
        """A place that shows what an older one does is merged into it, so a known room adds nothing."""
        index = self._layout.last - HORIZON
        if index <= max(self._saved, self._adrift):
            return
        others = self._graph.neighbours(index)
        distances = self._layout.distances(index, others := others[others < index])
        if len(others) and (not self.grows or distances.min() < TWIN):
            self._layout.merge(index, int(others[distances.argmin()]), keeps_views=self.grows)
