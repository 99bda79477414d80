import numpy as np
import pytest
from numpy.testing import assert_allclose

from gmc_ros.geometry import se2
from sim_bridge.noise import WheelNoise
from sim_bridge.robot import Robot, open_world


@pytest.mark.parametrize(("ticks", "severity"), [(1, 1), (8, 1), (8, 3)])
def test_a_left_turn_has_the_locobots_errors_at_any_tick_rate(ticks, severity):
    noise = WheelNoise(np.random.default_rng(0), severity)
    twists = np.array([[noise.move(0, np.radians(10) / ticks) for _ in range(ticks)] for _ in range(1000)])
    true, reported = (np.array([se2.integrate(turn)[-1] for turn in twists[:, :, kind]]) for kind in (0, 1))
    units = [1000, 1000, np.degrees(1)]
    assert_allclose(true.mean(axis=0) * units, [-1.5, 19.6, 11.26], rtol=0.01, atol=0.2)
    assert_allclose(true.std(axis=0) * units, [2.0, 1.6, 0.42], rtol=0.15)
    assert_allclose((reported - true).mean(axis=0) * units / severity, [2.0, 19.6, 0.198], rtol=0.08)
    assert_allclose((reported - true).std(axis=0) * units / severity, [1.4, 1.6, 0.084], rtol=0.15)


def test_severity_zero_is_perfect_odometry():
    assert_allclose(*WheelNoise(np.random.default_rng(0), 0).move(0.01, -0.02))


def test_a_seed_gives_the_same_house_and_another_seed_another():
    first, again, other = (Robot(open_world(seed)).color() for seed in ("5", "5", "6"))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(220, 226))
def test_the_robot_can_reach_nearly_all_open_floor_of_a_house(seed):
    plan = open_world(str(seed)).plan
    assert plan.reachable[plan.clearance > 0.4].mean() > 0.9
