"""The robot moves only when asked, and stops for every cause. Its base holds its last command for ever."""

import time

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped, TwistStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import BatteryState
from std_msgs.msg import MultiArrayDimension, UInt8MultiArray

from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.nodes.base import latched
from gmc_ros.nodes.hazards import is_present
from gmc_ros.nodes.mapper import Mapper
from gmc_ros.nodes.round_trip import RoundTrip
from gmc_ros.nodes.wheels import Wheels
from gmc_ros.settings import Hazard
from gmc_ros.storage.messages import planar_pose

HAZARD = {"topic": "/hazards", "type": "std_msgs/msg/UInt8MultiArray", "field": "data"}
BATTERY = {"topic": "/battery", "type": "sensor_msgs/BatteryState", "field": "percentage", "below": 0.15}
HAZARDS = {
    "bump": HAZARD | {"values": [1], "enable": "switch it on"},
    "cliff": HAZARD | {"values": [2], "enable": "switch it on"},
    "wheel drop": HAZARD | {"values": [4], "enable": "switch it on"},
    "flat battery": BATTERY | {"required": False},
}


def is_moving(command):
    return bool(command.twist.linear.x or command.twist.angular.z)


@pytest.fixture
def robot(rig, monkeypatch):
    """Makes a TurtleBot 3 with a laser, ready to be started; `commands` holds what its base is sent."""
    monkeypatch.setattr("gmc_ros.nodes.round_trip.PATIENCE", 1.0)

    def make(**settings):
        made = rig(settings={"frames": {"base": "base_footprint"}, **settings}, body="turtlebot3")
        made.mapper, made.driver = made.add(Mapper, use_sim_time=True), made.add(RoundTrip, trips=1)
        made.commands = made.listen(TwistStamped, "cmd_vel")
        made.run(1.5)
        return made

    return make


def drive(robot):
    robot.until(lambda: robot.call("round_trip/start").success)
    robot.until(lambda: robot.commands and robot.commands[-1].twist.linear.x > 0.15)


def assert_stopped(robot, reason):
    robot.until(lambda: robot.progress.phase == "stopped")
    time.sleep(0.2)
    robot.run(0.5)
    sent, pose = len(robot.commands), robot.sim.robot.true_pose
    robot.run(0.5)
    assert reason in robot.progress.reason and not is_moving(robot.commands[-1])
    assert len(robot.commands) == sent and np.array_equal(robot.sim.robot.true_pose, pose)


@pytest.mark.parametrize(("name", "code"), [("bump", 1), ("cliff", 2), ("wheel drop", 4)])
def test_a_hazard_published_best_effort_stops_it_and_keeps_it_from_starting(robot, name, code):
    robot = robot(hazards=HAZARDS)
    assert "/hazards has no publisher: switch it on" in robot.call("round_trip/start").message
    hazards = robot.probe.create_publisher(UInt8MultiArray, "hazards", qos_profile_sensor_data)
    drive(robot)
    hazards.publish(UInt8MultiArray(data=[5]))
    robot.run(0.3)
    assert robot.progress.phase == "outward"
    hazards.publish(UInt8MultiArray(data=[5, code]))
    assert_stopped(robot, name)
    assert name in robot.call("round_trip/start").message


def test_it_stops_when_a_hazards_publisher_goes_and_does_not_start_on_a_flat_battery(robot):
    robot = robot(hazards=HAZARDS)
    hazards = robot.probe.create_publisher(UInt8MultiArray, "hazards", 1)
    battery = robot.probe.create_publisher(BatteryState, "battery", 1)
    robot.until(
        lambda: battery.publish(BatteryState(percentage=0.1)) or "flat" in robot.status("driving")["message"]
    )
    assert not robot.call("round_trip/start").success and not robot.commands
    battery.publish(BatteryState(percentage=0.9))
    drive(robot)
    robot.probe.destroy_publisher(hazards)
    assert_stopped(robot, "/hazards has no publisher")


@pytest.mark.parametrize(
    ("change", "named"),
    [({"type": "absent_msgs/msg/Bump"}, "install absent_msgs"), ({"field": "state"}, "no number in 'state'")],
)
def test_a_hazard_that_cannot_be_read_forbids_driving(robot, change, named):
    robot = robot(hazards={"bump": HAZARD | change})
    hazards = robot.probe.create_publisher(UInt8MultiArray, "hazards", 1)
    robot.until(lambda: hazards.publish(UInt8MultiArray()) or named in robot.status("driving")["message"])
    assert not robot.call("round_trip/start").success


def test_it_yields_to_a_joystick_with_one_zero_and_does_not_start_against_it(robot):
    robot, stick = robot(), TwistStamped()
    stick.twist.angular.z = 0.123
    joystick = robot.probe.create_publisher(TwistStamped, "cmd_vel", 10)
    drive(robot)
    robot.until(lambda: joystick.publish(stick) or robot.progress.phase == "stopped")
    robot.run(0.2)
    assert "took over" in robot.progress.reason
    robot.commands.clear()
    for _ in range(20):
        joystick.publish(stick)
        robot.tick()
    assert {command.twist.angular.z for command in robot.commands} == {0.123}
    assert "another node is commanding" in robot.call("round_trip/start").message


@pytest.mark.parametrize(
    ("silent", "reason"), [("scan", "frames on /scan are stale"), ("odom", "no fresh odometry")]
)
def test_an_input_that_stops_in_mid_leg_stops_the_robot_and_nothing_is_learned(robot, silent, reason):
    robot = robot()
    trips = robot.listen(UInt8MultiArray, "trips", latched(20))
    drive(robot)
    robot.fault = lambda topic, message: None if topic == silent else message
    assert_stopped(robot, reason)
    assert not trips


def test_one_frame_of_something_stepping_in_close_stops_it(robot):
    def intrude(topic, message):
        # A busy machine makes the robot pause, and at a crawl it does not look at every frame.
        if topic == "scan" and (seen or robot.sim.robot.velocity[0] > 0.1):
            message.ranges[140:220] = 0.25
            seen.append(robot.sim.robot.true_pose)
        return message

    robot, seen = robot(), []
    drive(robot)
    robot.fault = intrude
    robot.until(lambda: seen and not robot.commands[-1].twist.linear.x)
    assert len(seen) == 1


def test_after_a_short_gap_in_the_frames_it_drives_on_from_rest(robot):
    robot = robot(driving={"acceleration": 0.2})
    drive(robot)
    robot.fault = lambda topic, message: None if topic == "scan" else message
    robot.until(lambda: not is_moving(robot.commands[-1]))
    robot.fault = lambda topic, message: message
    robot.until(lambda: robot.commands[-1].twist.linear.x > 0.1)
    assert np.diff([command.twist.linear.x for command in robot.commands]).max() <= 0.2 * 0.2 + 1e-9


def test_it_waits_for_a_mapper_whose_pose_falls_behind(robot, monkeypatch):
    robot = robot()
    drive(robot)
    monkeypatch.setattr(robot.mapper._pose, "publish", lambda message: None)
    robot.run(1)
    assert not is_moving(robot.commands[-1])
    assert_stopped(robot, "fallen behind")


@pytest.mark.parametrize("within", ["deciding", "sending"])
def test_the_watchdog_stops_the_robot_while_the_control_loop_is_stuck_and_then_raises(
    robot, monkeypatch, within
):
    robot, heard = robot(), []
    base, executor = rclpy.create_node("base"), SingleThreadedExecutor()
    base.create_subscription(TwistStamped, "cmd_vel", heard.append, 1)
    executor.add_node(base)
    drive(robot)

    def stuck(*arguments):
        end = time.monotonic() + 3
        while time.monotonic() < end and not (heard and not is_moving(heard[-1])):
            executor.spin_once(timeout_sec=0.05)
        raise ZeroDivisionError

    def send(wheels, velocity, as_usual=Wheels._send):
        (stuck if any(velocity) else as_usual)(wheels, velocity)

    monkeypatch.setattr(
        *((RoundTrips, "command", stuck) if within == "deciding" else (Wheels, "_send", send))
    )
    with pytest.raises(ZeroDivisionError):
        robot.run(1)
    base.destroy_node()
    assert is_moving(heard[0]) and not is_moving(heard[-1])


@pytest.mark.parametrize("frozen", ["position", "orientation"])
def test_it_gives_up_when_odometry_freezes(robot, frozen):
    robot, first = robot(driving={"steps": 5}), {}

    def freeze(topic, message):
        if topic == "odom":
            setattr(message.pose.pose, frozen, first.setdefault(frozen, getattr(message.pose.pose, frozen)))
        return message

    robot.fault = freeze
    robot.until(lambda: robot.call("round_trip/start").success)
    assert_stopped(robot, "no progress")


@pytest.mark.parametrize("jump", [(0, 0, 0), (5, 5, 1)])
def test_a_reset_of_odometry_stops_it_and_leaves_the_pose_whole(robot, jump):
    robot = robot()
    poses, trips = robot.listen(PoseWithCovarianceStamped, "pose"), robot.listen(UInt8MultiArray, "trips")
    drive(robot)
    robot.until(lambda: np.hypot(*robot.sim.robot.odometry[:2]) > 1)
    robot.sim.robot.odometry = np.array(jump, float)
    assert_stopped(robot, "odometry jumped")
    path = np.array([planar_pose(message.pose.pose)[:2] for message in poses])
    assert np.abs(np.diff(path, axis=0)).max() < 0.06 and not trips


def test_a_clock_that_steps_back_drops_the_trip_and_mapping_carries_on(robot):
    robot = robot()
    drive(robot)
    robot.sim.robot.ticks -= 60 * 20
    assert_stopped(robot, "the clock stepped back")
    drive(robot)
    robot.until(lambda: int(robot.status("tracking").get("keyframes", 0)) > 20)
    assert robot.status("calibration")["slips, resets and blind stretches"] == "1"


def test_it_keeps_within_its_distance_and_speed(robot):
    robot, furthest = robot(driving={"max_distance": 1.0, "steps": 25, "speed": 0.3, "turn_speed": 1.2}), []
    start = robot.sim.robot.true_pose
    drive(robot)
    robot.until(
        lambda: (
            furthest.append(np.hypot(*(robot.sim.robot.true_pose - start)[:2])) or robot.progress.completed
        )
    )
    assert 0.6 < max(furthest) < 1.1
    assert max(command.twist.linear.x for command in robot.commands) == pytest.approx(0.3)


def test_a_base_on_another_topic_is_named(rig):
    robot = rig(settings={"topics": {"velocity": "commands/velocity"}})
    robot.add(RoundTrip)
    robot.until(
        lambda: "on /commands/velocity (candidates: /cmd_vel)" in robot.call("round_trip/start").message
    )


def test_the_vendors_field_paths_reach_into_lists():

    message = UInt8MultiArray()
    message.layout.dim = [MultiArrayDimension(size=5), MultiArrayDimension(size=2)]
    nested = Hazard(**HAZARD | {"field": "layout.dim.size", "values": [2]})
    assert is_present(nested, message) and not is_present(nested, UInt8MultiArray())
