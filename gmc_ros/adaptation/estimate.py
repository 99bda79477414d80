"""From the stretches' costs to the change of calibration that they support."""

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from gmc_ros.adaptation.stretch import SOLVED, Cost
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import CRAB, PRIOR_SIGMAS, TILT, YAW, Calibration
from gmc_ros.localization.head import motion_features

PRIOR = Cost(np.diag(PRIOR_SIGMAS[:SOLVED] ** -2), np.zeros(SOLVED))
OTHER_WAY = np.array([0, 2, 1, 3, 5, 4, 6, 8, 7, 9, 10])  # for each weight of turning, its twin
SIGNIFICANCE = 2.0  # standard deviations by which a parameter must be off to be changed
CHANGE_GAIN = 60.0  # log-likelihood by which two calibrations must beat one for the robot to have changed
SENSOR_SCALE_SIGMA = 0.003  # all of a place's views may share this error, so more trips cannot remove it
MIN_CRAB_SIGMA = np.radians(0.1)
# What rugs and reflections can fake on a perfect robot. Unless a weight is surely larger, the head stays.
FAKEABLE = np.array([0.01, 0.005, 0.005, 0.005, 0.006, 0.006, 0.002, 0.003, 0.003, 0.002, 0.02])


def total(costs: list[Cost]) -> Cost:
    return reduce(add, costs, PRIOR)


def best_change(costs: list[Cost]) -> np.ndarray:
    """The optimum, with each parameter that the data does not clearly reveal left as it was."""
    cost = total(costs)
    change = _significant(cost, np.arange(SOLVED))
    least = np.abs(change) - SIGNIFICANCE * np.sqrt(np.diag(np.linalg.inv(cost.hessian)))
    if np.all(least[:TILT] < FAKEABLE[:TILT]):
        return _significant(cost, np.arange(TILT, SOLVED))
    return change


def _significant(cost: Cost, free: np.ndarray) -> np.ndarray:
    change = np.zeros(SOLVED)
    while len(free):
        covariance = np.linalg.inv(cost.hessian[np.ix_(free, free)])
        optimum = -covariance @ cost.gradient[free]
        sigmas = np.sqrt(np.diag(covariance) + (free == 0) * (SENSOR_SCALE_SIGMA / 2) ** 2)
        # Where vision is vague it is biased too, so a wide interval is taken for wider still.
        evidence = np.abs(optimum) / (sigmas * (1 + sigmas / FAKEABLE[free]))
        sure = np.full(SOLVED, np.inf)
        sure[free] = np.where(evidence >= SIGNIFICANCE, np.abs(optimum), np.inf)
        # Errors of left and right turns often cancel, so one is mended alone only if the other is smaller.
        evidence[np.abs(optimum) + SIGNIFICANCE * sigmas > sure[OTHER_WAY[free]] / 2] = np.inf
        if evidence.min() >= SIGNIFICANCE:
            change[free] = optimum
            break
        free = np.delete(free, evidence.argmin())
    return change


def since_last_change(costs: list[Cost]) -> list[Cost]:
    """The stretches since the floor or the load last changed: all of them, if it never did."""

    def lowest(part: list[Cost]) -> float:
        return total(part)(total(part).optimum())

    # It takes two stretches to validate on, and to tell a change from one odd stretch.
    splits = range(2, len(costs) - 1)
    gains = [lowest(costs) - lowest(costs[:split]) - lowest(costs[split:]) for split in splits]
    if not gains or max(gains) < CHANGE_GAIN * _scatter(costs, splits[np.argmax(gains)]):
        return costs
    return since_last_change(costs[splits[np.argmax(gains)] :])


def _scatter(costs: list[Cost], split: int) -> float:
    """How many times more the stretches on each side differ among themselves than their costs admit."""
    alone = sum(total([cost])(total([cost]).optimum()) for cost in costs)
    together = sum(total(part)(total(part).optimum()) for part in (costs[:split], costs[split:]))
    return max(2 * (together - alone) / (SOLVED * (len(costs) - 2)), 1.0)


def changed(start: Calibration, change: np.ndarray, costs: list[Cost], noise: np.ndarray) -> Calibration:
    """Whatever part of the optimum `change` leaves out is added to the uncertainty."""
    unused = total(costs).optimum() - change
    covariance = start.covariance.copy()
    covariance[:SOLVED, :SOLVED] = np.linalg.inv(total(costs).hessian) + np.outer(unused, unused)
    covariance[0, 0] += SENSOR_SCALE_SIGMA**2
    covariance[YAW, YAW] = max(noise[1, 0], MIN_CRAB_SIGMA**2)
    parameters = start.parameters + np.append(change, 0)
    return replace(Calibration.from_parameters(parameters, noise), covariance=covariance)


def with_yaw(calibration: Calibration, twists: np.ndarray, sensor: np.ndarray) -> Calibration:
    """Blames a large crab on the sensor, at `sensor` on the robot, and restates the head to match.

    A sensor that looks to the left sees the robot slide to the right, just as if odometry had missed a
    slide. Wheels that roll without sliding cannot miss much: about as much as their sideways noise.
    Odometry that reports a slide of its own may be wrong by all of it.
    """
    parameters, covariance = calibration.parameters, calibration.covariance
    reported = np.linalg.lstsq(motion_features(twists), twists[:, 1], rcond=1e-3)[0][0]
    noise = SIGNIFICANCE * np.sqrt(covariance[YAW, YAW] + covariance[CRAB, CRAB])
    if abs(parameters[CRAB]) > max(noise, abs(reported)):
        yaw = -parameters[CRAB]
        turn = np.append(sensor - se2.rotate(yaw, sensor), yaw)
        motions = se2.compose(se2.compose(turn, se2.exp(calibration.head.correct(twists))), se2.inverse(turn))
        shift = se2.log(motions) - calibration.head.correct(twists)
        parameters[:TILT] += np.linalg.lstsq(motion_features(twists), shift, rcond=1e-3)[0].T.ravel()
        parameters[YAW] += yaw
    return replace(Calibration.from_parameters(parameters, calibration.noise), covariance=covariance)
