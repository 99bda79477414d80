"""The driver that all tasks share, on an ideal map: stalls, and a pose that jumps."""

from collections import deque
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from test_round_trips import surroundings

from gmc_ros.behavior.driver import Situation
from gmc_ros.behavior.moves import STOP
from gmc_ros.behavior.navigation import PointNav
from gmc_ros.behavior.planner import Planner
from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.behavior.stalls import Stalls
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import UNKNOWN
from gmc_ros.settings import Driving


class Base:
    """Its odometry is true. `shift` takes it to the map."""

    def __init__(self, driver, maps=None):
        self.driver, self.maps = driver, maps or surroundings()
        self.stamp, self.odometry, self.shift = 0.0, np.zeros(3), np.zeros(3)

    def tick(self, period=0.05, follow=lambda command: command):
        pose = se2.compose(self.shift, self.odometry)
        command = self.driver.command(Situation(self.stamp, pose, self.odometry, self.maps))
        speed, turn = follow(command)
        self.odometry = se2.compose(self.odometry, se2.exp(period * np.array([speed, 0, turn])))
        self.stamp += period
        return command

    def run(self, ticks=10_000, **options):
        return [self.tick(**options) for _ in range(ticks) if not self.driver.is_done]


def held(command):
    return STOP


@pytest.mark.parametrize("goal", [(2, 0), (-2, 0)], ids=["driving", "turning"])
def test_a_stall_gets_a_zero_after_three_messages_and_one_more_attempt(goal):
    base = Base(PointNav(np.array(goal), Driving()))
    base.run(20)
    assert base.run(4, follow=held)[-1] == STOP
    assert base.run(30)[-1] != STOP
    with pytest.raises(GmcError, match="no progress"):
        base.run(50, follow=held)


@pytest.mark.parametrize("period", [0.02, 0.05, 0.2])
def test_a_late_sluggish_base_with_jittery_odometry_is_not_taken_for_stalled(period, monkeypatch):
    def sluggish(command):
        late.append(command)
        velocity[:] += np.clip(late[0] - velocity, -period * np.array([0.3, 2]), period * np.array([0.3, 2]))
        return velocity * rng.uniform(0.6, 1.4)

    def watched(*arguments):
        assert not has_stalled(*arguments)

    late, velocity = deque([STOP], maxlen=1 + round(0.15 / period)), np.zeros(2)
    rng, has_stalled = np.random.default_rng(0), Stalls.has_stalled
    monkeypatch.setattr(Stalls, "has_stalled", watched)
    base = Base(RoundTrips(1, Driving(steps=20)))
    base.run(period=period, follow=sluggish)
    assert base.driver.phase == "finished"


def test_after_a_jump_it_waits_for_the_redrawn_map_and_still_retraces_its_way():
    base = Base(RoundTrips(1, Driving(steps=8)))
    base.run(110)
    base.shift, base.maps = np.array([0.6, -0.8, 0.3]), replace(base.maps, stamp=base.stamp - 0.1)
    assert set(base.run(10)) == {STOP}
    base.maps = surroundings()
    base.run()
    assert base.driver.completed and np.hypot(*base.odometry[:2]) < 0.1


def test_a_jump_moves_neither_the_asserted_floor_nor_the_greatest_distance():
    base = Base(RoundTrips(1, Driving(max_distance=2, steps=20)))
    base.run(5)
    base.shift, furthest = np.array([-1.0, 0, 0]), 0
    while base.driver.phase == "outward":
        base.tick()
        furthest = max(furthest, np.hypot(*base.odometry[:2]))
    assert 1 < furthest < 2.05
    base.maps = surroundings(UNKNOWN)
    base.tick()
    asserted = base.maps.nearby.centres((base.driver.surroundings.known > 0) & (base.maps.nearby.cells < 0))
    assert all(np.linalg.norm(asserted - start, axis=1).max() < 1 for start in [(0, 0), (-1, 0)])


def test_a_robot_that_was_carried_does_not_drive_on():
    base = Base(PointNav(np.array([2, 0]), Driving()))
    base.run(20)
    base.shift = np.array([0, 3.0, 0])
    with pytest.raises(GmcError, match="carried"):
        base.tick()


def test_the_control_loop_runs_on_at_rest_while_a_plan_takes_long(monkeypatch):
    planned, to_goal = Event(), Planner.to_goal
    monkeypatch.setattr(Planner, "to_goal", lambda *given, goal: planned.wait(60) and to_goal(*given, goal))
    base = Base(PointNav(np.array([1, 0]), Driving()))
    base.driver.planning_wait = 0
    assert set(base.run(100)) == {STOP}
    planned.set()
    while not base.driver.is_done:
        base.tick()
    assert base.driver.phase == "arrived"


@pytest.mark.parametrize(
    ("maps", "goal", "reason"),
    [
        (surroundings(fence=1.5), (3, 0), "no way"),
        (surroundings(UNKNOWN), (2, 0), "no way"),
        (surroundings(), (1e9, 0), "max_distance"),
    ],
    ids=["fenced in", "floor that never shows", "too far"],
)
def test_an_unreachable_goal_is_reported_and_no_unknown_floor_is_entered(maps, goal, reason):
    base = Base(PointNav(np.array(goal), Driving()), maps)
    commands = base.run()
    assert base.driver.phase == "unreachable" and reason in base.driver.reason
    assert not any(speed for speed, _ in commands)
