"""Exploration and goals: in a simulated house, and through the node's topics."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, Twist
from std_msgs.msg import String

from experiments.navigation import Episode, random_goal
from gmc_ros.geometry import se2
from gmc_ros.nodes.conversions import header, pose_message
from gmc_ros.nodes.mapper import Mapper
from gmc_ros.nodes.round_trip import RoundTrip
from gmc_ros.pipeline import Pipeline
from sim_bridge.robot import Robot

BRISK = {"speed": 0.4, "turn_speed": 1.2}


def test_a_camera_explores_a_room_and_says_when_it_is_done(room):
    result = Episode(Robot(room), Pipeline(), "depth").explore()
    assert result["ratio"] > 0.96 and result["steps"] < 300 and not result["collisions"]


def test_a_camera_finds_its_way_to_a_goal_that_it_has_not_seen(house):
    robot = Robot(house)
    goal = random_goal(house.plan, robot.true_pose, np.random.default_rng(0))
    result = Episode(robot, Pipeline()).reach(goal)
    assert result["shortest"] > 3 and result["success"] and result["spl"] > 0.5 and not result["collisions"]


@pytest.fixture
def robot(rig):
    def make(driving=BRISK, topics=None, **parameters):
        made = rig(settings={"driving": driving, "topics": topics or {}})
        made.add(Mapper, use_sim_time=True), made.add(RoundTrip, **parameters)
        made.commands = made.listen(Twist, "cmd_vel")
        return made

    return make


def ready_for_goals(robot, topic):
    goals = robot.probe.create_publisher(PoseStamped, topic, 1)
    robot.until(lambda: goals.get_subscription_count() and robot.status("driving")["message"] == "idle")

    def send(goal, phase, frame="map"):
        goals.publish(PoseStamped(header=header(0, frame), pose=pose_message(np.array(goal))))
        robot.until(lambda: robot.progress.phase == phase)
        return robot.progress.reason

    return send


def test_it_drives_to_rvizs_goal_and_reports_those_that_it_cannot_take(robot):
    robot = robot(topics={"goal": "goal_pose"})
    send, start = ready_for_goals(robot, "goal_pose"), robot.sim.robot.true_pose
    assert "frame 'map'" in send([0.5, 0, 0], "refused", frame="odom")
    assert "max_distance" in send([40, 0, 0], "unreachable")
    assert "valid pose" in send([np.nan, 0, 0], "refused")
    assert np.array_equal(robot.sim.robot.true_pose, start)

    send([-0.7, 0, 0], "navigating")
    assert "under way" in robot.call("round_trip/explore").message
    send([0.7, 0, -0.5], "arrived")
    error = se2.between(se2.compose(start, np.array([0.7, 0, -0.5])), robot.sim.robot.true_pose)
    assert np.hypot(*error[:2]) < 0.25 and abs(se2.wrap(error[2])) < 0.15

    send([0, 0, 0], "navigating")
    robot.call("round_trip/cancel")
    robot.until(lambda: robot.progress.phase == "abandoned" and robot.commands[-1] == Twist())
    robot.run(0.5)
    assert not (robot.folder / "out/summary.json").exists()


def test_nav2s_goals_are_left_to_nav2(robot):
    robot = robot()
    ready_for_goals(robot, "round_trip/goal_pose")
    assert not robot.probe.count_subscribers("goal_pose") and not robot.commands


def test_a_robot_that_starts_by_itself_can_be_set_to_explore(robot):
    robot = robot(task="explore", autostart=True)
    robot.until(lambda: robot.progress.phase == "exploring" and any(c != Twist() for c in robot.commands))


def test_it_explores_within_its_distance_and_the_map_is_saved(robot):
    robot = robot(BRISK | {"max_distance": 1.0})
    start, distances = robot.sim.robot.true_pose, []
    robot.until(lambda: robot.call("round_trip/explore").success)
    robot.until(
        lambda: (
            distances.append(np.hypot(*(robot.sim.robot.true_pose - start)[:2]))
            or (robot.folder / "out/summary.json").exists()
        )
    )
    assert robot.progress.phase == "finished" and max(distances) < 1.25 and not robot.sim.robot.collisions


def test_a_lost_mapper_holds_the_robot_until_it_has_found_itself(robot, monkeypatch):
    robot = robot()
    send = ready_for_goals(robot, "round_trip/goal_pose")
    send([0.8, 0, 0], "navigating")
    robot.until(lambda: robot.commands and robot.commands[-1].linear.x)
    with monkeypatch.context() as lost:
        lost.setattr("gmc_ros.nodes.mapper.String", lambda data: String(data="the robot is lost"))
        robot.until(lambda: "lost" in robot.status("driving")["message"] and robot.commands[-1] == Twist())
        pose = robot.sim.robot.true_pose
        robot.run(0.5)
        assert np.array_equal(robot.sim.robot.true_pose, pose)
    robot.until(lambda: robot.progress.phase == "arrived")
