from dataclasses import replace

import numpy as np
import pytest

from gmc_ros.adaptation.explain import explain
from gmc_ros.adaptation.fit import adapt
from gmc_ros.adaptation.legs import find_legs
from gmc_ros.localization.calibration import Calibration
from sim_bridge.noise import Bias
from sim_bridge.robot import Robot, open_world
from sim_bridge.walks import mean_error, walk

OTHER_ROBOT = {"severity": -1.0, "bias": Bias(forward=0.03, left=-0.01, right=0.025, veer=0.01)}


@pytest.fixture(scope="module")
def records(house, drive):
    return drive(Robot(house), "depth", trips=3)


@pytest.mark.parametrize("wheels", [{}, OTHER_ROBOT], ids=["locobot", "other robot"])
def test_trips_with_rgb_cut_the_error_in_unseen_houses_to_a_fifth(house, drive, wheels):
    calibration = adapt(drive(Robot(house, **wheels), "rgb", trips=8)).calibration
    rng, unseen = np.random.default_rng(0), list(map(open_world, ["230", "231", "232"]))
    walks = [walk(Robot(world, seed, **wheels), rng) for seed, world in enumerate(unseen * 10)]
    assert np.all(mean_error(walks, calibration) < mean_error(walks, Calibration()) / 5)


def test_perfect_odometry_is_left_alone(house, drive):
    adaptation = adapt(drive(Robot(house, severity=0), "depth", trips=3))
    assert not adaptation.adopted
    assert not adaptation.calibration.parameters.any()


def test_seeing_nothing_teaches_nothing(records):
    def blind(keyframe):
        view = keyframe.observation
        return replace(keyframe, observation=replace(view, hit=np.zeros_like(view.hit)))

    assert not adapt([replace(one, keyframes=list(map(blind, one.keyframes))) for one in records]).adopted


def test_a_robot_that_hardly_moved_has_nothing_to_learn(records):
    adaptation = adapt([replace(records[0], keyframes=records[0].keyframes[:5])])
    assert adaptation.verdict.startswith("Nothing to learn")


def test_a_good_calibration_is_kept_and_a_bad_one_replaced(records):
    good = adapt(records).calibration
    assert adapt(records, good).calibration is good
    mended = adapt(records, Calibration.from_parameters(-good.parameters, good.noise)).calibration
    assert mended.parameters == pytest.approx(good.parameters, abs=0.006)


def test_late_stamps_are_found(records):
    late = [replace(r, keyframes=[replace(k, stamp=k.stamp + 0.15) for k in r.keyframes]) for r in records]
    assert adapt(late).calibration.time_offset == pytest.approx(-0.15, abs=0.01)


def test_a_camera_that_looks_lower_than_tf_says_is_found(house, drive):
    def misreported(keyframe):
        edge = keyframe.observation
        return replace(keyframe, observation=replace(edge, camera=edge.camera.tilted(np.radians(-1))))

    trips = [replace(r, keyframes=list(map(misreported, r.keyframes))) for r in drive(Robot(house), "rgb", 3)]
    assert np.degrees(adapt(trips).calibration.tilt) == pytest.approx(1, abs=0.15)


def test_the_explanation_names_the_robots_true_faults(house, drive):
    robot = Robot(house, severity=0, bias=Bias(forward=-0.04, left=0.05, right=-0.03))
    sentences = [sentence.split() for sentence in explain(adapt(drive(robot, "scan", trips=3)).calibration)]
    found = {(words[0], words[-1]): float(words[-4]) for words in sentences if "%" in words}
    expected = {("Distances", "short."): 4, ("Left", "large."): 5, ("Right", "small."): 3}
    assert found == pytest.approx(expected, abs=0.3)


def test_legs_are_found_only_where_the_path_is_retraced():
    line = np.outer(np.arange(0, 5, 0.1), [1, 0, 0])
    outward, back = find_legs(np.concatenate([line, line[::-1] + np.array([0, 0.1, np.pi])]))
    assert outward.stop == back.start == pytest.approx(50, abs=1)
    assert outward.start < 5 and back.stop > 95
    assert find_legs(line) is None
