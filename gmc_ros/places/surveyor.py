"""Runs the atlas beside the tracker, so that closing a loop or redrawing the map never holds up the pose."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.mapping.grid import Grid
from gmc_ros.places.atlas import Atlas, State
from gmc_ros.places.graph import REACH
from gmc_ros.places.layout import News
from gmc_ros.record import Keyframe

Result = TypeVar("Result")

MIN_SHIFT = 0.03  # metres that some view must have moved for the map to be redrawn
# Redrawing takes longer as the map grows, so it waits: these keyframes for each place, at a metre's shift.
PATIENCE = 0.03
LARGE = 600  # places beyond which it waits longer still, as shifts grow with the map too


@dataclass(frozen=True)
class Fix:
    """What the atlas made of the keyframes so far."""

    state: State
    estimate: Link = field(default_factory=Link)  # of the last keyframe, on the map
    tracked: Link = field(default_factory=Link)  # and as the tracker had it
    keyframe_poses: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    news: News = field(default_factory=News)
    grid: Grid | None = None  # if it was redrawn

    def locate(self, tracked: Link) -> Link:
        return self.estimate.then(tracked.since(self.tracked))

    def place(self, tracked: np.ndarray) -> np.ndarray:
        return se2.compose(self.estimate.motion, se2.between(self.tracked.motion, tracked))


class Surveyor:
    """Only its own thread touches the atlas. Unless it works `in_background`, callers wait for that."""

    def __init__(self, atlas: Atlas, draws: bool, in_background: bool) -> None:
        self._atlas, self._draws = atlas, draws
        self._worker = ThreadPoolExecutor(1) if in_background else None
        self._jobs: deque[Future[Fix]] = deque()
        self._done: deque[Fix] = deque()
        self._tracked, self._drawn, self._drawn_lost = Link(), np.zeros((0, 3)), atlas.is_lost
        self._undrawn = 0

    def add(self, keyframe: Keyframe, step: Link, tracked: Link, looks: bool) -> None:
        def add(atlas: Atlas) -> None:
            self._tracked, self._undrawn = tracked, self._undrawn + 1
            # Searches are slow, so they wait until it has caught up.
            atlas.add(keyframe, step, sum(not job.done() for job in self._jobs.copy()) < 2, looks)

        self.change(add)

    def change(self, work: Callable[[Atlas], object], redraws: bool = False) -> None:
        if self._worker:
            self._jobs.append(self._worker.submit(self._fix_after, work, redraws))
        else:
            self._done.append(self._fix_after(work, redraws))

    def ask(self, question: Callable[[Atlas], Result]) -> Result:
        """Once all earlier work is done."""
        return self._worker.submit(question, self._atlas).result() if self._worker else question(self._atlas)

    def fixes(self) -> Iterator[Fix]:
        while self._jobs and self._jobs[0].done():
            yield self._jobs.popleft().result()
        while self._done:
            yield self._done.popleft()

    def _fix_after(self, work: Callable[[Atlas], object], redraws: bool) -> Fix:
        atlas, grid = self._atlas, None
        work(atlas)
        poses = atlas.keyframe_poses()
        if not len(poses):
            return Fix(atlas.state, atlas.estimate())
        self._drawn = np.vstack([self._drawn, poses[len(self._drawn) :]])
        if self._draws and (redraws or atlas.is_lost != self._drawn_lost or self._is_stale(poses)):
            grid = atlas.survey().draw()
            self._drawn, self._drawn_lost, self._undrawn = poses, atlas.is_lost, 0
        estimate = atlas.estimate()
        # The graph never learns that a bias turned out small, so it counts only if it doubts half as much.
        if atlas.is_unbroken and np.trace(self._tracked.covariance) < 4 * np.trace(estimate.covariance):
            estimate = Link(estimate.motion, self._tracked.covariance)
        return Fix(atlas.state, estimate, self._tracked, poses, atlas.take_news(), grid)

    def _is_stale(self, poses: np.ndarray) -> bool:
        atlas, shift = self._atlas, np.abs((poses - self._drawn) * [1, 1, REACH]).max()
        is_due = shift > MIN_SHIFT and shift * self._undrawn > PATIENCE * atlas.size * max(
            atlas.size / LARGE, 1
        )
        return bool(atlas.grows and not atlas.is_lost and is_due)
