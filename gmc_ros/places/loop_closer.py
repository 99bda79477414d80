"""Links each new place to the older ones that show the same."""

import numpy as np

from gmc_ros.geometry.link import Link
from gmc_ros.places.closure import measure
from gmc_ros.places.layout import Layout
from gmc_ros.places.recognition import recognise, window_of
from gmc_ros.places.search import MAX_RANGE

NEARBY = 3.0  # metres between viewpoints that can be matched
PARTNERS, SPREAD = 4, 2.0  # older places that a new one is matched with, and metres beyond the nearest
SURE = 0.25  # metres of doubt up to which two places can be matched without a search
SEARCH_EVERY, SOLVE_EVERY = 3, 10  # places
WORTH_SOLVING = 4.0  # squared standard deviations by which a closure must surprise to be solved at once


class LoopCloser:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._graph = layout, layout.graph
        self._unsolved = self._unsearched = 0

    def close(self, count: int, may_search: bool) -> None:
        """Between the last place and the first `count`."""
        layout, last = self._layout, self._layout.last
        self._unsolved, self._unsearched = self._unsolved + 1, self._unsearched + 1
        distances = layout.distances(last, np.arange(count))
        older = np.flatnonzero(distances < NEARBY + MAX_RANGE)
        distances, sigmas = distances[older], self._graph.sigmas(older, last)
        unsure = (sigmas >= SURE) & (distances < NEARBY / 2 + 2 * sigmas)
        if may_search and unsure.any() and self._unsearched >= SEARCH_EVERY:
            self._search_near(older[unsure][distances[unsure].argmin()])
            sigmas = self._graph.sigmas(older, last)
        if (near := (sigmas < SURE) & (distances < NEARBY)).any():
            self._match(older[near], distances[near])

    def _match(self, others: np.ndarray, distances: np.ndarray) -> None:
        """The nearest matches best; the rest are spread over time, from the oldest."""
        places, close = self._layout.places, others[distances < distances.min() + SPREAD]
        for other in np.union1d(close[:: len(close) // PARTNERS + 1], others[distances.argmin()]).tolist():
            guess = self._graph.between(other, self._layout.last)
            if link := measure(places[other], places[-1], guess):
                self._join(other, link)
                self._unsolved += SOLVE_EVERY * (link.surprise(Link(guess.motion)) > WORTH_SOLVING)
        if self._unsolved >= SOLVE_EVERY:
            self._solve()

    def _search_near(self, other: int) -> None:
        """Among the places around another, which the robot may have come back to."""
        layout, graph, last, self._unsearched = self._layout, self._graph, self._layout.last, 0
        guess = graph.between(other, last)
        ranges = np.linalg.norm(graph.poses[:last, :2] - graph.poses[last, :2], axis=1)
        around = np.flatnonzero(ranges < window_of(guess).max() + MAX_RANGE)
        around = around[graph.sigmas(around, other) < graph.sigmas(around, last) / 2]
        if link := recognise(layout.patch(around, graph.poses[other]), layout.recent(), guess):
            self._join(other, link)
            self._solve()

    def _join(self, other: int, link: Link) -> None:
        layout = self._layout
        self._graph.join(other, layout.last, link)
        layout.news.closures.append((layout.places[other].number, layout.places[-1].number, link))

    def _solve(self) -> None:
        self._graph.optimise()
        self._unsolved = 0
