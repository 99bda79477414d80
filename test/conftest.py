import os
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

from experiments.datasets import drive_with_truth
from experiments.loopback import keep_on_loopback
from gmc_ros.adaptation.fit import adapt
from gmc_ros.behavior.round_trips import RoundTrips
from gmc_ros.cli.main import main
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.pipeline import Pipeline
from gmc_ros.settings import Driving
from sim_bridge import habitat, topics
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.furniture import box
from sim_bridge.offline import drive_trips
from sim_bridge.robot import Robot, open_world
from sim_bridge.scene import Part, Scene

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)

WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
DOMAIN = 40 + 2 * (os.getppid() % 20) + WORKER
# Tests publish velocities, so they never join the user's domain or leave this machine.
os.environ["ROS_DOMAIN_ID"] = str(DOMAIN)
keep_on_loopback()
# Files that share a slow drive keep to one worker, which then renders it once.
SHARING = {
    "trips": ("test_adaptation", "test_vision", "test_tracking"),
    "recording": ("test_commands", "test_bag_faults", "test_installed", "test_report"),
}
# Those that mostly wait run last, beside those whose many processes can fill both cores.
LAST = ("test_graph", "test_stopping", "test_live_inputs", "test_off_board", "test_distros")


def group_of(item):
    return next((group for group, files in SHARING.items() if item.path.stem in files), item.path.stem)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    ranks = dict(zip(SHARING, (-2, -1), strict=True)) | {name: rank for rank, name in enumerate(LAST, 1)}
    items.sort(key=lambda item: ranks.get(group_of(item), 0))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def simulator():
    """The back end for the tests that run the launch file."""
    return "habitat" if habitat.is_installed() else "embedded"


@pytest.fixture(scope="session")
def house():
    return open_world("201")


@pytest.fixture(scope="session")
def room():
    """Bare, with its walls at x = ±2 and y = ±1.5."""
    grey = np.full((2, 2, 3), 128, np.uint8)
    solids = [box((-2.1, 2.1), (-1.6, 1.6), (-0.1, 0), grey)]
    for side in (-1, 1):
        solids.append(box((2 * side, 2.1 * side), (-1.6, 1.6), (0, 2.5), grey))
        solids.append(box((-2.1, 2.1), (1.5 * side, 1.6 * side), (0, 2.5), grey))
    return EmbeddedWorld(Scene([Part(s.triangles, s.triangles[..., :2], s.texture) for s in solids]))


@pytest.fixture(scope="session")
def drive():
    """Drives round trips without ROS, and returns their records. Only a camera's are tracked."""

    def drive(robot: Robot, sensor, trips, steps=50, pipeline=None, **options):
        script = RoundTrips(trips, Driving(steps=steps))
        pipeline = pipeline or Pipeline(Calibration() if sensor == "rgb" else Calibration(LocalizationHead()))
        return list(drive_trips(robot, pipeline, script, sensor, **options))

    return drive


@pytest.fixture(scope="session")
def driven(house):
    """Round trips with their true poses, and their logbook. Driving is slow, so many tests share them."""
    return cache(
        lambda sensor: drive_with_truth(Robot(house), {"rgb": 5, "depth": 6, "scan": 2}[sensor], sensor)
    )


@pytest.fixture(scope="session")
def trips(driven):
    return driven("rgb")[0]


@pytest.fixture(scope="session")
def calibration(trips):
    return adapt([trip.record for trip in trips]).calibration


@pytest.fixture
def rig(tmp_path, house, monkeypatch):
    """Makes the test's one rig."""
    from rig import Rig  # the core's tests also run without ROS

    monkeypatch.setattr("sim_bridge.node.open_in", lambda simulator, scene: house)  # it is built already
    made = []
    yield lambda *arguments, **options: made.append(Rig(tmp_path, *arguments, **options)) or made[0]
    for one in made:
        one.close()


@pytest.fixture
def gmc(monkeypatch):
    """Runs the command, and returns its error line or None."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gmc", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or None

    return run


@pytest.fixture(scope="session")
def recording(house, drive):
    """The messages of three round trips with a camera, and the true poses."""
    robot, truth = Robot(house, severity=2), []
    published = [(robot.time, *topics.mounts(robot))]

    def keep(robot):
        truth.append(robot.true_pose)
        published.extend((robot.time, *each) for each in topics.tick_messages(robot, "rgb"))

    drive(robot, "depth", trips=3, steps=30, on_tick=keep)
    return published, np.array(truth)


@pytest.fixture
def no_lessons(monkeypatch):
    """For tests that are not about vision, whose training takes minutes."""
    monkeypatch.setattr("gmc_ros.adaptation.vision.teaching.GOOD_ENOUGH", 0)


@pytest.fixture
def short(recording):
    return deepcopy(recording[0][:600])
