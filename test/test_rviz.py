"""RViz's configuration against the running nodes."""

from pathlib import Path

import yaml
from rclpy.qos import DurabilityPolicy, QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible

from gmc_ros.nodes.mapper import Mapper
from gmc_ros.nodes.round_trip import RoundTrip

VIEW = yaml.safe_load((Path(__file__).parent.parent / "config/adapt.rviz").read_text())[
    "Visualization Manager"
]
TYPES = {  # that rviz_default_plugins' classes speak
    "Map": "nav_msgs/msg/OccupancyGrid",
    "GridCells": "nav_msgs/msg/GridCells",
    "Path": "nav_msgs/msg/Path",
    "PoseWithCovariance": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "Image": "sensor_msgs/msg/Image",
    "SetInitialPose": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "SetGoal": "geometry_msgs/msg/PoseStamped",
}


def qos_of(topic):
    durability, reliability = (
        topic[f"{name} Policy"].upper().replace(" ", "_") for name in ("Durability", "Reliability")
    )
    return QoSProfile(
        depth=topic["Depth"],
        durability=DurabilityPolicy[durability],
        reliability=ReliabilityPolicy[reliability],
    )


def test_each_topic_is_served_with_a_matching_type_and_qos(rig):
    graph = rig()
    graph.add(Mapper), graph.add(RoundTrip)
    for entry in VIEW["Displays"] + VIEW["Tools"][1:]:
        is_tool, topic = entry in VIEW["Tools"], entry["Topic"]
        find = (
            graph.probe.get_subscriptions_info_by_topic
            if is_tool
            else graph.probe.get_publishers_info_by_topic
        )
        (ours,) = find(topic["Value"])
        served = ours.qos_profile
        ends = [
            QoSProfile(depth=1, durability=served.durability, reliability=served.reliability),
            qos_of(topic),
        ]
        assert ours.topic_type == TYPES[entry["Class"].removeprefix("rviz_default_plugins/")]
        assert qos_check_compatible(*(ends[::-1] if is_tool else ends))[0] != QoSCompatibility.ERROR, topic
