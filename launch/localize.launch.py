"""Finds the robot in a saved map, and leaves that as it is. It takes adapt.launch.py's arguments too."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource


def generate_launch_description():
    everything = PythonLaunchDescriptionSource(str(Path(__file__).with_name("adapt.launch.py")))
    return LaunchDescription(
        [
            DeclareLaunchArgument("map", description="The folder of a saved map"),
            IncludeLaunchDescription(everything, launch_arguments=[("localize", "true")]),
        ]
    )
