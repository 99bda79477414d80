from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from experiments.datasets import Wheels
from experiments.tables import OTHER_ROBOT
from gmc_ros import api
from gmc_ros.adaptation.estimate import best_change
from gmc_ros.adaptation.explain import explain
from gmc_ros.adaptation.fit import adapt, cut
from gmc_ros.adaptation.legs import find_legs
from gmc_ros.adaptation.methods import method_named
from gmc_ros.adaptation.paper import Recipe, adapt_as_paper
from gmc_ros.adaptation.stretch import SOLVED, Cost
from gmc_ros.localization.calibration import Calibration
from gmc_ros.pipeline import with_tracks
from gmc_ros.record import Keyframe
from gmc_ros.storage.formats import Identity, Learned, decode_learned, encode_learned
from sim_bridge.noise import Bias
from sim_bridge.robot import LOCOBOT_CAMERA, Robot, open_world
from sim_bridge.walks import mean_error, walk


@pytest.fixture(scope="module")
def depth_trips(driven):
    return driven("depth")[0]


@pytest.fixture(scope="module")
def records(depth_trips):
    return [trip.record for trip in depth_trips[:3]]


@pytest.fixture(scope="module")
def unseen_walks():
    worlds, rng = list(map(open_world, ["230", "231", "232"])), np.random.default_rng(0)
    return [walk(Robot(world, seed), rng) for seed, world in enumerate(worlds * 10)]


def read_by(wheels, trips):
    rng = np.random.default_rng(0)
    return [wheels.read(trip, rng).record for trip in trips]


def straying(forward=0.0, veer=0.0, severity=1.0):
    return Wheels(severity, (forward, 0, 0, 0, 0, 0, veer, 0, 0))


@pytest.mark.parametrize("sensor", ["rgb", "depth", "scan"])
def test_trips_in_a_furnished_house_touch_nothing(driven, sensor):
    trips, logbook = driven(sensor)
    assert len(trips) == len(logbook) and not logbook[:, 2].any()
    assert sum(trip.record.twists()[:, 0].sum() for trip in trips[:2]) > 12


@pytest.mark.parametrize("wheels", [Wheels(), OTHER_ROBOT], ids=["locobot", "other robot"])
def test_trips_with_rgb_cut_the_error_in_unseen_houses_to_a_fifth(trips, unseen_walks, wheels):
    calibration, rng = adapt(read_by(wheels, trips)).calibration, np.random.default_rng(0)
    walks = [wheels.read(one, rng) for one in unseen_walks]
    assert np.all(mean_error(walks, calibration) < mean_error(walks, Calibration()) / 5)


def test_perfect_odometry_is_left_alone(depth_trips):
    adaptation = adapt(read_by(Wheels(severity=0), depth_trips[:3]))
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


def test_one_trip_between_bare_walls_is_not_enough(trips):
    bare = [replace(keyframe, flow=keyframe.flow[:20]) for keyframe in trips[0].record.keyframes]
    assert "little texture" in adapt([replace(trips[0].record, keyframes=bare)]).verdict


@pytest.mark.parametrize(("sigma", "right"), [(0.06, -0.1), (0.005, 0)])
def test_a_slide_in_left_turns_is_mended_alone_only_if_right_turns_surely_have_none(sigma, right):
    sigmas, found = np.full(SOLVED, 0.002), np.zeros(SOLVED)
    sigmas[5], found[4:6] = sigma, (0.2, right or -0.004)
    change = best_change([Cost(np.diag(sigmas**-2), -found / sigmas**2)])
    assert change[4:6] == pytest.approx([0.2, right], rel=0.1)


def test_a_good_calibration_is_kept_and_a_bad_one_replaced(records):
    good = adapt(records).calibration
    assert np.array_equal(adapt(records, good).calibration.parameters, good.parameters)
    mended = adapt(records, Calibration.from_parameters(-good.parameters, good.noise)).calibration
    assert mended.parameters == pytest.approx(good.parameters, abs=0.006)


def test_late_stamps_are_found(records):
    late = [replace(r, keyframes=[replace(k, stamp=k.stamp + 0.15) for k in r.keyframes]) for r in records]
    assert adapt(late).calibration.time_offset == pytest.approx(-0.15, abs=0.01)


@pytest.mark.parametrize("degrees", [(1.5, -2), (-1.5, 2)])
def test_a_camera_that_is_not_mounted_as_tf_says_is_found(trips, degrees):
    def misreported(record):
        keyframes = [Keyframe(k.stamp, replace(k.observation, camera=said), k.jpeg) for k in record.keyframes]
        return with_tracks(replace(record, keyframes=keyframes))

    tilt, yaw = np.radians(degrees)
    said = LOCOBOT_CAMERA.turned(-yaw).tilted(-tilt)
    calibration = adapt([misreported(trip.record) for trip in trips[:3]]).calibration
    assert np.degrees(calibration.tilt) == pytest.approx(degrees[0], abs=0.15)
    assert np.degrees(calibration.yaw) == pytest.approx(degrees[1], abs=0.5)


def test_after_a_change_of_load_only_the_newer_trips_count(depth_trips, records):
    loaded = read_by(straying(forward=0.04, veer=0.02), depth_trips[3:5])
    both = adapt([*records, *loaded]).calibration
    assert both.head.weight[::2, 0].tolist() == pytest.approx([-0.044, -0.019], abs=0.005)


def test_more_trips_leave_less_doubt_until_there_are_enough(house, drive):
    trips = drive(Robot(house, 1), "scan", trips=7)
    few, many = adapt(trips[:1]), adapt(trips)
    assert np.all(np.diag(many.calibration.covariance)[:9] < np.diag(few.calibration.covariance)[:9])
    assert (few.enough, many.enough) == (False, True)


def test_a_stretch_never_spans_a_fault(records):
    stamp = records[0].keyframes[50].stamp
    stretches = cut([replace(records[0], faults=[stamp])])
    assert [len(one.keyframes) for one in stretches] == [50, len(records[0].keyframes) - 50]


def test_the_papers_method_learns_through_the_same_validation(house, depth_trips):
    # Six trips teach it the heading but hardly the slide in turns, so this robot also veers.
    robot = partial(Robot, house, severity=3, bias=Bias(veer=0.025))
    trips = read_by(straying(veer=0.025, severity=3), depth_trips)
    start = method_named("paper").untrained()
    adaptation = adapt_as_paper(trips, start, recipe=Recipe(max_rounds=7, learning_rate=3e-4))
    learned = Learned(Identity("base_link", "depth"), adaptation, 0.0)
    stored = decode_learned(encode_learned(learned), "stored").adaptation.calibration
    walks = [walk(robot(seed), np.random.default_rng(seed), sensor="depth") for seed in (1, 2, 3)]
    assert adaptation.adopted
    assert np.all(mean_error(walks, stored) < mean_error(walks, start) / 1.5)
    live = walks[0].live(stored)[0]
    assert live == pytest.approx(stored.path(walks[0].record)[walks[0].step_ends], abs=0.08)


def test_a_head_of_ones_own_that_ends_worse_than_raw_odometry_is_not_used(records):
    class Wild(api.NeuralHead):
        def __init__(self):
            super().__init__()
            self.shift, self.dropout = torch.nn.Parameter(torch.full((3,), 0.05)), torch.nn.Dropout()

        def forward(self, steps, pairs):
            return self.dropout(self.shift.expand_as(steps))

    steps = torch.zeros(20, 3)
    assert Wild().predict(steps, steps) == pytest.approx(0.05)
    adaptation = api.adapt(records, Wild(), api.Recipe(max_rounds=1, learning_rate=1e-3))
    raw = Calibration().path(records[0])
    assert not adaptation.adopted and api.make_map(records[0], adaptation).poses == pytest.approx(
        raw, abs=0.03
    )


def test_the_explanation_names_the_robots_true_faults(house, drive):
    robot = Robot(house, severity=0, bias=Bias(forward=-0.04, left=0.05, right=-0.03))
    sentences = [sentence.split() for sentence in explain(adapt(drive(robot, "scan", trips=3)).calibration)]
    found = {(words[0], words[-3]): float(words[-6]) for words in sentences if "%" in words}
    expected = {("Distances", "short"): 4, ("Left", "large"): 5, ("Right", "small"): 3}
    assert found == pytest.approx(expected, abs=0.3)


def test_legs_are_found_only_where_the_path_is_retraced():
    line = np.outer(np.arange(0, 5, 0.1), [1, 0, 0])
    outward, back = find_legs(np.concatenate([line, line[::-1] + np.array([0, 0.1, np.pi])]))
    assert outward.stop == back.start == pytest.approx(50, abs=1)
    assert outward.start < 5 and back.stop > 95
    assert find_legs(line) is None
