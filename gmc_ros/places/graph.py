"""Poses joined by uncertain links. They are numbered in the order in which they were added."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link

SAMPLES = 48
LEAST_COVARIANCE = np.diag([5e-4, 5e-4, 1e-4]) ** 2
OUTLIER = 25.0  # squared standard deviations at which a link counts half
MAX_STEPS, SETTLED = 12, 0.02  # Gauss-Newton steps, and the metres by which the last may still move a pose
REACH = 3.0  # metres at which an error in heading is counted
# In one array, as a large building has ten thousand. Each leads from the earlier pose to the later.
LINKS = np.dtype([("ends", int, 2), ("motion", float, 3), ("covariance", float, (3, 3))])
NO_LINKS = np.zeros(0, LINKS)


class PoseGraph:
    def __init__(self, poses: np.ndarray, links: np.ndarray = NO_LINKS, fixed: int = 1) -> None:
        """The first `fixed` poses never move."""
        self.poses, self.links, self.fixed = poses.copy(), links.copy(), fixed
        # Joint draws of what the poses may be off by: any two give their relative uncertainty at once.
        self._errors = np.zeros((len(poses), SAMPLES, 3))
        self._rng = np.random.default_rng(0)

    def append(self, step: Link) -> None:
        """Adds a pose, a step from the last one."""
        last, pose, errors = len(self.poses) - 1, step.motion, np.zeros((SAMPLES, 3))
        if last >= 0:
            self.join(last, last + 1, step)
            pose = se2.compose(self.poses[last], step.motion)
            root = se2.rotation_jacobian(self.poses[last, 2]) @ np.linalg.cholesky(
                step.covariance + LEAST_COVARIANCE
            )
            errors = self._errors[last] @ se2.lever_jacobian(pose - self.poses[last]).T
            errors += self._rng.standard_normal((SAMPLES, 3)) @ root.T
        self.poses, self._errors = np.vstack([self.poses, pose]), np.vstack([self._errors, errors[None]])

    def join(self, start: int, end: int, link: Link) -> None:
        if start > end:
            start, end, link = end, start, link.reversed()
        starts, ends = self.links["ends"].T
        if len(known := np.flatnonzero((starts == start) & (ends == end))):
            row = known[0]
            link = Link(self.links["motion"][row], self.links["covariance"][row]).fused(link)
        else:
            row, self.links = -1, np.concatenate([self.links, np.zeros(1, LINKS)])
        self.links[row] = (start, end), link.motion, link.covariance + LEAST_COVARIANCE

    def cut(self, first: int, link: Link) -> None:
        """Leaves only this link between the poses before `first` and the rest."""
        starts, ends = self.links["ends"].T
        self.links = self.links[(starts >= first) | (ends < first)]
        self.join(first - 1, first, link)

    def move(self, first: int, pose: np.ndarray) -> None:
        """Moves the poses from `first` on as one, so that the last comes to lie here."""
        self.poses[first:] = se2.compose(pose, se2.between(self.poses[-1], self.poses[first:]))

    def merge(self, gone: int, heir: int) -> None:
        """Removes a pose. What was linked through it is linked to its heir instead."""
        touching, outward = self._touching(gone), {}
        for (start, end), motion, covariance in self.links[touching]:
            link = Link(motion, covariance)
            outward[start + end - gone] = link if start == gone else link.reversed()
        self.links, inward = self.links[~touching], outward.pop(heir).reversed()
        for other, link in outward.items():
            if max(heir, other) >= self.fixed:
                self.join(heir, other, inward.then(link))
        self.links["ends"] -= self.links["ends"] > gone
        self.poses, self._errors = np.delete(self.poses, gone, 0), np.delete(self._errors, gone, 0)

    def neighbours(self, index: int) -> np.ndarray:
        return self.links["ends"][self._touching(index)].sum(axis=1) - index

    def between(self, start: int, end: int) -> Link:
        errors = self._relative_errors(np.array([start]), end)[0]
        turn = se2.rotation_jacobian(self.poses[start, 2])
        covariance = turn.T @ errors.T @ errors @ turn / SAMPLES
        return Link(se2.between(self.poses[start], self.poses[end]), covariance + LEAST_COVARIANCE)

    def sigmas(self, starts: np.ndarray, end: int) -> np.ndarray:
        """How many metres a point near `end` may be off, as seen from each of the others."""
        return np.sqrt(np.mean(self._relative_errors(starts, end) ** 2 @ [1, 1, REACH**2], axis=1))

    def optimise(self) -> None:
        if not len(free := self.links[self.links["ends"][:, 1] >= self.fixed]):
            return
        ends, motions = free["ends"], free["motion"]
        whiten = np.linalg.inv(np.linalg.cholesky(free["covariance"]))
        columns = np.repeat(3 * ends[:, None, :, None] + np.arange(3), 3, axis=1).ravel()
        for step in range(MAX_STEPS):
            start, end = self.poses[ends[:, 0]], self.poses[ends[:, 1]]
            errors = (whiten @ se2.difference(se2.between(start, end), motions)[..., None])[..., 0]
            weights = 1 / np.sqrt(1 + np.sum(errors**2, axis=1) / OUTLIER)
            # A new loop is far from closed, which does not yet make its link an outlier.
            weights[(ends[:, 1] == len(self.poses) - 1) & (step == 0)] = 1
            slopes = weights[:, None, None] * whiten @ se2.between_jacobian(start, end)
            rows = sparse.csr_array((slopes.ravel(), columns, 6 * np.arange(errors.size + 1)))
            rows = rows[:, 3 * self.fixed :]
            solver = splu(
                sparse.csc_matrix(rows.T @ rows), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
            )
            change = solver.solve(rows.T @ (weights[:, None] * errors).ravel()).reshape(-1, 3)
            self.poses[self.fixed :] -= change
            if np.abs(change * [1, 1, REACH]).max() < SETTLED:
                break
        drawn = solver.solve(rows.T @ self._rng.standard_normal((errors.size, SAMPLES)))
        self._errors[self.fixed :] = drawn.reshape(-1, 3, SAMPLES).swapaxes(1, 2)

    def _touching(self, index: int) -> np.ndarray:
        starts, ends = self.links["ends"].T
        return (starts == index) | (ends == index)

    def _relative_errors(self, starts: np.ndarray, end: int) -> np.ndarray:
        levers = se2.lever_jacobian(self.poses[end] - self.poses[starts])
        return self._errors[end] - self._errors[starts] @ levers.swapaxes(1, 2)
