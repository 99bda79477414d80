"""What the simulated robot publishes. Built with rosbags, so that the same bytes go to ROS and to a bag."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from gmc_ros.settings import Sensor
from gmc_ros.storage.messages import Message, camera_info_topic
from sim_bridge.bodies import BODIES, Body
from sim_bridge.robot import LASER_ANGLES, LASER_HEIGHT, LASER_RANGE, Robot
from sim_bridge.scoring import TRUTH

TYPES = get_typestore(Stores.ROS2_HUMBLE)
SIM = BODIES["sim"]
LASER_FRAME = "laser"

Published = tuple[str, Message]  # a topic within the robot's namespace, and its message


def _make(kind: str, **fields: Any) -> Message:
    return TYPES.types[kind.replace("/", "/msg/")](**fields)


def _header(robot: Robot, frame: str) -> Message:
    seconds, nanoseconds = divmod(round(robot.time * 1e9), 10**9)
    stamp = _make("builtin_interfaces/Time", sec=seconds, nanosec=nanoseconds)
    return _make("std_msgs/Header", stamp=stamp, frame_id=frame)


def _vector(x: float = 0.0, y: float = 0.0, z: float = 0.0, kind: str = "Vector3") -> Message:
    return _make(f"geometry_msgs/{kind}", x=x, y=y, z=z)


def _quaternion(x: float, y: float, z: float, w: float) -> Message:
    return _make("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)


def _pose(pose: np.ndarray) -> Message:
    heading = _quaternion(0.0, 0.0, np.sin(pose[2] / 2), np.cos(pose[2] / 2))
    return _make("geometry_msgs/Pose", position=_vector(pose[0], pose[1], kind="Point"), orientation=heading)


def _link(head: Message, child: str, translation: Message, rotation: Message) -> Message:
    transform = _make("geometry_msgs/Transform", translation=translation, rotation=rotation)
    return _make("geometry_msgs/TransformStamped", header=head, child_frame_id=child, transform=transform)


def mounts(robot: Robot, body: Body = SIM) -> Published:
    head, mount = _header(robot, body.frames.base), robot.camera.mount
    rotation = _quaternion(*Rotation.from_matrix(mount[:3, :3]).as_quat())
    camera = _link(head, body.camera_frame, _vector(*mount[:3, 3]), rotation)
    laser = _link(head, LASER_FRAME, _vector(z=LASER_HEIGHT), _quaternion(0.0, 0.0, 0.0, 1.0))
    return f"{body.topics.tf}_static", _make("tf2_msgs/TFMessage", transforms=[camera, laser])


def tick_messages(robot: Robot, sensor: Sensor, body: Body = SIM) -> Iterator[Published]:
    head = _header(robot, "world")
    yield "clock", _make("rosgraph_msgs/Clock", clock=head.stamp)
    yield TRUTH, _make("geometry_msgs/PoseStamped", header=head, pose=_pose(robot.true_pose))
    if robot.has_frame:
        yield from frame_messages(robot, sensor, body)
    yield from odometry_messages(robot, body)


def odometry_messages(robot: Robot, body: Body) -> Iterator[Published]:
    head, pose, unknown = _header(robot, body.frames.odom), _pose(robot.odometry), np.zeros(36)
    link = _link(head, body.frames.base, _vector(*robot.odometry[:2]), pose.orientation)
    yield body.topics.tf, _make("tf2_msgs/TFMessage", transforms=[link])
    forward, leftward, turning = robot.velocity
    twist = _make("geometry_msgs/Twist", linear=_vector(forward, leftward), angular=_vector(z=turning))
    odometry = _make(
        "nav_msgs/Odometry",
        header=_header(robot, (body.header_frames or body.frames).odom),
        child_frame_id=(body.header_frames or body.frames).base,
        pose=_make("geometry_msgs/PoseWithCovariance", pose=pose, covariance=unknown),
        twist=_make("geometry_msgs/TwistWithCovariance", twist=twist, covariance=unknown),
    )
    yield body.topics.odometry, odometry


def frame_messages(robot: Robot, sensor: Sensor, body: Body) -> Iterator[Published]:
    topic = getattr(body.topics, sensor)
    if sensor == "scan":
        yield topic, _scan(robot)
        return
    head = _header(robot, body.camera_frame)
    pixels, encoding = (robot.color(), "rgb8") if sensor == "rgb" else (robot.depth().astype("<f4"), "32FC1")
    pixels = cv2.resize(pixels, None, fx=body.enlargement, fy=body.enlargement)
    size = {"height": pixels.shape[0], "width": pixels.shape[1]}
    whole = _make("sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
    matrix = robot.camera.resized(**size).matrix
    lens = {"d": robot.camera.distortion, "k": matrix.ravel(), "r": np.eye(3).ravel()}
    lens["p"] = (matrix @ np.eye(3, 4)).ravel()
    unbinned = {"binning_x": 0, "binning_y": 0, "roi": whole}
    info = _make(
        "sensor_msgs/CameraInfo", header=head, distortion_model="plumb_bob", **size, **lens, **unbinned
    )
    yield camera_info_topic(topic), info
    layout = {"encoding": encoding, "is_bigendian": 0, "step": pixels.strides[0]}
    yield topic, _make("sensor_msgs/Image", header=head, data=pixels.ravel().view(np.uint8), **size, **layout)


def _scan(robot: Robot) -> Message:
    return _make(
        "sensor_msgs/LaserScan",
        header=_header(robot, LASER_FRAME),
        angle_min=LASER_ANGLES[0],
        angle_max=LASER_ANGLES[-1],
        angle_increment=LASER_ANGLES[1] - LASER_ANGLES[0],
        time_increment=0.0,
        scan_time=0.0,
        range_min=0.05,
        range_max=LASER_RANGE,
        ranges=robot.scan().astype(np.float32),
        intensities=np.zeros(0, np.float32),
    )
