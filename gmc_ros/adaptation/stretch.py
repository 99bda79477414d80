"""What one stretch of driving says about the calibration.

Its keyframe poses are unknowns beside the calibration: odometry ties each to the next, and surfaces
seen twice tie them across the stretch. Solving the poses out leaves a quadratic cost in the
calibration alone, in which random wheel error has not been mistaken for bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from gmc_ros.adaptation.crops import choose_pairs
from gmc_ros.adaptation.steps import TrackedSteps
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import SAME_MOUNT, TILT, TIME_OFFSET, YAW, Calibration
from gmc_ros.localization.registration import register, shared_cells
from gmc_ros.perception.surfaces import Surfaces
from gmc_ros.record import Record

RESTING_VARIANCE = np.array([5e-4, 5e-4, 2e-4]) ** 2
SLIP_SIGMAS = 4.0  # odometry errors beyond this are slips, and count for less
SOLVED = YAW  # the parameters before it; no data can tell yaw from the head's crab
HEAD_STEP, TIME_STEP = 1e-5, 0.02


@dataclass(frozen=True)
class Cost:
    """cost(x) = x'Hx/2 + g'x, for a change x of the calibration's parameters."""

    hessian: np.ndarray
    gradient: np.ndarray

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.hessian + other.hessian, self.gradient + other.gradient)

    def __call__(self, change: np.ndarray) -> float:
        return float(change @ self.hessian @ change / 2 + self.gradient @ change)

    def optimum(self) -> np.ndarray:
        return -np.linalg.solve(self.hessian, self.gradient)

    def about(self, change: np.ndarray) -> "Cost":
        """The same cost, with changes counted from `change`."""
        return Cost(self.hessian, self.gradient + self.hessian @ change)


class Stretch:
    def __init__(self, record: Record, calibration: Calibration) -> None:
        self._stamps, self._keyframe_stamps = np.array(record.stamps), record.keyframe_stamps
        self._keyframes, self._twists = record.keyframes, record.twists()
        self._project(calibration)
        self._record = record
        self.restart(calibration)
        self._pairs = np.zeros((0, 2), int)

    def restart(self, calibration: Calibration) -> None:
        self.poses = calibration.keyframe_poses(self._record, calibration.path(self._record))

    def crop(self, calibration: Calibration, longest: int, rng: np.random.Generator) -> None:
        if abs(calibration.tilt - self._tilt) > SAME_MOUNT:
            self._project(calibration)
        self._find_motion_slopes(calibration)
        self._pairs = choose_pairs(shared_cells(self._surfaces, self.poses), longest, rng)

    def linearize(self, calibration: Calibration, slack: float) -> Cost:
        """`slack` is how many metres the maps may still be apart."""
        self._linearize_wheels(calibration)
        weighted = sparse.vstack([self._wheel_rows(), self._surface_rows(calibration, slack)])
        whole = (weighted.T @ weighted).toarray()
        self._add_tracks(whole, calibration, slack)
        # The first pose is held still: it fixes the map's frame.
        normal = whole[3:, 3:]
        size = self.poses[1:].size
        self._factor = linalg.cho_factor(normal[:size, :size])
        self._response = linalg.cho_solve(self._factor, normal[:size, size:])
        reduced = normal[size:, size:] - normal[size:, :size] @ self._response
        return Cost(reduced[:-1, :-1], reduced[:-1, -1])

    def follow(self, change: np.ndarray) -> None:
        """Moves the poses to where they fit best after this change of the calibration."""
        self.poses[1:] -= (self._response @ np.append(change, 1)).reshape(-1, 3)

    def cost_of(self, steps: np.ndarray) -> float:
        """How much less likely the stretch is if odometry gave these steps than the fitted ones."""
        weights = self._wheel_weights()
        change = ((steps - self._motion) * weights).ravel()
        pull = self._wheel_rows()[:, 3 : self.poses.size].T @ change
        absorbed = pull @ linalg.cho_solve(self._factor, pull)
        return float((change @ change - absorbed) / 2 - change @ (self._wheel_errors() * weights).ravel())

    def noise_evidence(self, calibration: Calibration) -> np.ndarray:
        """For each of the head's variances: the squared errors seen, and those that it predicts."""
        size = self.poses[1:].size
        rows = self._wheel_rows()[:, 3 : 3 + size]
        upper = np.triu(linalg.lapack.dpotri(self._factor[0])[0])
        covariance = upper + np.triu(upper, 1).T
        # The share of an error that vision can reveal; the poses absorb the rest.
        visible = 1 - np.asarray(rows.multiply(rows @ covariance).sum(axis=1)).reshape(-1, 3)
        shares = calibration.noise * self._travel[:, None] / self._variances[..., None]
        squares = (self._wheel_errors() * self._wheel_weights()) ** 2
        return np.einsum("eki,kij->eij", np.stack([squares, visible]), shares)

    def _motions(self, calibration: Calibration, time_offset: float) -> np.ndarray:
        path = se2.integrate(calibration.head.correct(self._twists))
        poses = se2.interpolate(self._stamps, path, self._keyframe_stamps + time_offset)
        return se2.between(poses[:-1], poses[1:])

    def _find_motion_slopes(self, calibration: Calibration) -> None:
        offset, parameters = calibration.time_offset, calibration.parameters
        motion = self._motions(calibration, offset)
        self._motion_slopes = np.zeros((*motion.shape, SOLVED))
        for index, step in enumerate(HEAD_STEP * np.eye(len(parameters))[:TILT]):
            nudged = Calibration.from_parameters(parameters + step, calibration.noise)
            self._motion_slopes[..., index] = (self._motions(nudged, offset) - motion) / HEAD_STEP

    def _linearize_wheels(self, calibration: Calibration) -> None:
        offset = calibration.time_offset
        self._motion, later, earlier = (
            self._motions(calibration, offset + t) for t in (0, TIME_STEP, -TIME_STEP)
        )
        self._motion_slopes[..., TIME_OFFSET] = (later - earlier) / (2 * TIME_STEP)
        travelled = np.cumsum(np.abs(np.insert(self._twists[:, ::2], 0, 0, axis=0)), axis=0)
        self._travel = np.diff(
            se2.interpolate(self._stamps, travelled, self._keyframe_stamps + offset), axis=0
        )
        self._variances = self._travel @ calibration.noise.T + RESTING_VARIANCE

    def _wheel_errors(self) -> np.ndarray:
        return se2.between(self.poses[:-1], self.poses[1:]) - self._motion

    def _wheel_weights(self) -> np.ndarray:
        return 1 / np.sqrt(self._variances + (self._wheel_errors() / SLIP_SIGMAS) ** 2)

    def _wheel_rows(self) -> sparse.csr_array:
        start, end = self.poses[:-1], self.poses[1:]
        first = np.repeat(np.arange(len(start)), 3)
        return self._rows(
            np.stack([first, first + 1], axis=1),
            se2.between_jacobian(start, end).reshape(-1, 6),
            -self._motion_slopes.reshape(len(first), -1),
            np.arange(SOLVED),
            self._wheel_errors().ravel(),
            self._wheel_weights().ravel(),
        )

    def _surface_rows(self, calibration: Calibration, slack: float) -> sparse.csr_array:
        found = register(self._surfaces.tilted(calibration.tilt - self._tilt), self.poses, self._pairs, slack)
        by_tilt = found.by_tilt[:, None]
        return self._rows(
            found.keyframes, found.by_poses, by_tilt, np.array([TILT]), found.errors, found.weights
        )

    def _project(self, calibration: Calibration) -> None:
        self._surfaces = Surfaces.join(
            [calibration.surfaces(k, calibration.view(k)) for k in self._keyframes]
        )
        self._tracked = TrackedSteps(self._keyframes, calibration)
        self._tilt = calibration.tilt

    def _add_tracks(self, normal: np.ndarray, calibration: Calibration, slack: float) -> None:
        start, end = self.poses[:-1], self.poses[1:]
        slopes = np.zeros((len(start), 5, 8))
        slopes[:, :3, :6], slopes[:, 3:, 6:] = se2.between_jacobian(start, end), np.eye(2)
        blocks = (
            slopes.swapaxes(1, 2)
            @ self._tracked.normals(se2.between(start, end), calibration.tilt, slack)
            @ slopes
        )
        columns = 3 * np.arange(len(start))[:, None] + np.arange(8)
        columns[:, 6:] = self.poses.size + TILT, len(normal) - 1
        np.add.at(normal, (columns[:, :, None], columns[:, None]), blocks)

    def _rows(
        self,
        keyframes: np.ndarray,
        by_poses: np.ndarray,
        by_parameters: np.ndarray,
        parameters: np.ndarray,
        errors: np.ndarray,
        weights: np.ndarray,
    ) -> sparse.csr_array:
        """Weighted rows of [Jacobian by poses | Jacobian by parameters | error]."""
        width = self.poses.size + SOLVED + 1
        pose_columns = (3 * keyframes[..., None] + np.arange(3)).reshape(-1, 6)
        other_columns = np.tile(np.append(self.poses.size + parameters, width - 1), (len(errors), 1))
        values = np.column_stack([by_poses, by_parameters, errors]) * weights[:, None]
        columns = np.column_stack([pose_columns, other_columns]).ravel()
        starts = values.shape[1] * np.arange(len(errors) + 1)
        return sparse.csr_array((values.ravel(), columns, starts), (len(errors), width))
