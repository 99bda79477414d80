"""The scenario under launch_pytest, which a normal ROS install has. test_distros.py runs it without."""

import time
from pathlib import Path

import pytest
import scenario
from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

launch_pytest = pytest.importorskip("launch_pytest")

PATIENCE = 900


@launch_pytest.fixture
def adapting(tmp_path, simulator):
    file = Path(get_package_share_directory("gmc_ros"), "launch/adapt.launch.py")
    arguments = scenario.arguments(tmp_path, simulator).items()
    launch = IncludeLaunchDescription(PythonLaunchDescriptionSource(str(file)), launch_arguments=arguments)
    return LaunchDescription([launch, launch_pytest.actions.ReadyToTest()])


@pytest.mark.launch(fixture=adapting)
def test_the_launch_adapts(tmp_path, launch_context):
    deadline = time.monotonic() + PATIENCE
    while not launch_context.is_shutdown and time.monotonic() < deadline:
        time.sleep(0.2)
    yield  # until every node has ended
    scenario.check(tmp_path)
