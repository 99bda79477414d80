"""The package from a wheel, without ROS, on the oldest Python and NumPy that it suits."""

import os
import subprocess
from pathlib import Path

import pytest
from recordings import record

from gmc_ros.storage.maps import read_trajectory
from sim_bridge import topics
from sim_bridge.robot import Robot

ROOT = Path(__file__).parent.parent
CORE = ["geometry", "mapping", "perception", "storage"]

pytestmark = pytest.mark.skipif("GMC_ROS_RUNTIME" not in os.environ, reason="needs scripts/test")


def oldest(*command, cwd):
    subprocess.run([ROOT / "scripts/run", "--oldest", *command], cwd=cwd, check=True)


def test_it_is_python_3_10_with_numpy_1_and_no_ros(tmp_path):
    program = """if True:
        import sys, importlib.util, numpy, gmc_ros
        assert sys.version_info[:2] == (3, 10) and numpy.__version__ < "2"
        assert "site-packages" in gmc_ros.__file__ and not importlib.util.find_spec("rclpy")
    """
    oldest("python", "-c", program, cwd=tmp_path)


@pytest.mark.parametrize("sensor", ["rgb", "scan"])
def test_gmc_map_gives_the_same_path(gmc, house, short, tmp_path, sensor):
    robot = Robot(house)
    scans = [(robot.time, *topics.mounts(robot))]
    for _ in range(200):
        robot.tick(0.1, 0.4)
        scans += [(robot.time, *each) for each in topics.tick_messages(robot, "scan")]
    bag = record(tmp_path / "bag", short if sensor == "rgb" else scans)
    oldest("gmc", "map", bag, "-o", "old", cwd=tmp_path)
    assert gmc("map", bag, "-o", tmp_path / "new") is None
    old, new = (read_trajectory(tmp_path / name / "trajectory.tum")[1] for name in ("old", "new"))
    assert old == pytest.approx(new, abs=0.02)


def test_the_core_passes_its_tests():
    oldest(
        "python",
        "-m",
        "pytest",
        "-q",
        "-k",
        "not killed",
        *(f"test/test_{name}.py" for name in CORE),
        cwd=ROOT,
    )
