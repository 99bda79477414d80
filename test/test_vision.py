"""Seeing without labels: what motion, other views and a range sensor teach, and what is triangulated."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from experiments.vision.map_quality import true_poses, true_view
from gmc_ros.adaptation.methods import method_named
from gmc_ros.adaptation.moda import stages, style
from gmc_ros.adaptation.moda.maps import ego_maps, projection
from gmc_ros.adaptation.vision import teaching
from gmc_ros.adaptation.vision.clips import Clip, cut_clips
from gmc_ros.adaptation.vision.consensus import consensus
from gmc_ros.adaptation.vision.exam import Exam
from gmc_ros.adaptation.vision.planes import motion_evidence
from gmc_ros.errors import GmcError
from gmc_ros.localization.calibration import Calibration
from gmc_ros.mapping.ego_maps import ego_map
from gmc_ros.mapping.grid import FREE, OCCUPIED, Grid
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.floor_network import FloorNetwork
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.perception.sensing import color_keyframe, compress, decompress, perceived_again
from gmc_ros.perception.vision import Vision, shipped_vision, shrink
from gmc_ros.pipeline import Pipeline, draw_map
from gmc_ros.record import Keyframe, Record
from sim_bridge.corruptions import CORRUPTIONS, Corruption
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.furniture import box
from sim_bridge.robot import LOCOBOT_CAMERA
from sim_bridge.scene import Part, Scene
from sim_bridge.textures import Textures

CAMERA = LOCOBOT_CAMERA.resized(160, 128)
APPROACH = np.outer(np.arange(12), [0.16, 0, 0])
CRATE = np.array([3.0, 0.0])  # the middle of its near side


@pytest.fixture(scope="module")
def camouflaged():
    """A crate with the floor's own pattern, on an open floor."""
    texture = Textures(np.random.default_rng(3)).picture()
    solids = [box((-2, 9), (-5, 5), (-0.1, 0), texture), box((3, 3.5), (-0.4, 0.4), (0, 0.4), texture)]
    uvs = [s.triangles[..., :2] * 2 + s.triangles[..., 2:] * [2, 0] for s in solids]
    return EmbeddedWorld(Scene([Part(s.triangles, uv, texture) for s, uv in zip(solids, uvs, strict=True)]))


@pytest.fixture(scope="module")
def approach(camouflaged):
    """A clip that drives at the crate, and its true floor."""
    images, floors = zip(
        *(camouflaged.labelled_color(pose, LOCOBOT_CAMERA) for pose in APPROACH), strict=True
    )
    clip = Clip(np.array(list(map(shrink, images))), [CAMERA] * len(images), APPROACH, [])
    return clip, np.array([shrink(floor.astype(np.float32)) for floor in floors])


def speckled(record):
    """Twice over, as the shipped network sees through most of level 5."""
    rng, speckle = np.random.default_rng(0), Corruption("speckle")
    keyframes = [
        replace(k, jpeg=compress(speckle(speckle(decompress(k.jpeg), rng), rng))) for k in record.keyframes
    ]
    return replace(record, keyframes=keyframes)


def test_motion_tells_floor_from_a_crate_of_the_same_pattern(approach):
    clip, truth = approach
    evidence, below_horizon = motion_evidence(clip)[:, 30:], truth[:, 30:]
    assert np.mean(evidence > 0) > 0.1 and np.mean(below_horizon[evidence > 0]) > 0.97
    assert np.sum(evidence < 0) > 2000 and np.mean(below_horizon[evidence < 0]) < 0.15


def test_the_other_views_mend_one_that_is_wrong(approach):
    clip, truth = approach
    floors = truth.copy()
    floors[8] = 1
    agreed = clip.views(consensus(clip, floors, np.zeros(truth.shape)))[8]
    assert agreed.far[70:90, 0] == pytest.approx(CRATE[0] - APPROACH[8, 0], abs=0.05)


def test_ground_that_was_driven_over_is_floor(approach):
    clip, truth = approach
    agreed = consensus(clip, 0 * truth, np.zeros(truth.shape))
    assert np.all(agreed[0, -40:, 78:82] > 0.9) and np.all(agreed[0, :, :20] < 0.1)


def test_a_depth_camera_overrules_the_network(camouflaged, approach):
    clip, truth = approach
    fans = [(p, RangeFan.from_depth(camouflaged.depth(p, LOCOBOT_CAMERA), LOCOBOT_CAMERA)) for p in APPROACH]
    agreed = consensus(replace(clip, ranges=fans), 1 + 0 * truth, np.zeros(truth.shape))
    assert clip.views(agreed)[8].far[70:90, 0] == pytest.approx(CRATE[0] - APPROACH[8, 0], abs=0.06)


def test_an_obstacle_that_the_network_takes_for_floor_is_triangulated_into_the_map(camouflaged):
    pipeline, all_floor = Pipeline(), FloorEdge.from_probability(np.ones((128, 160)), LOCOBOT_CAMERA)
    for stamp, pose in enumerate(APPROACH):
        pipeline.add_odometry(stamp, pose)
        pipeline.add_keyframe(Keyframe(stamp, all_floor, compress(camouflaged.color(pose, LOCOBOT_CAMERA))))
    redrawn = draw_map(pipeline.record, Calibration(), pipeline.localizer.keyframe_poses)
    for occupancy in (pipeline.grid.occupancy(), redrawn.occupancy()):
        mapped = occupancy.centres(occupancy.cells == OCCUPIED)
        assert len(mapped) >= 8 and np.ptp(mapped[:, 1]) > 0.5
        assert np.all(np.abs(mapped - [3.25, 0]) < [0.45, 0.55])


@pytest.mark.parametrize("spoil", ["unsure", "black"])
def test_what_is_unsure_or_black_is_neither_free_nor_an_obstacle(camouflaged, spoil):
    image, floor = camouflaged.color(np.array([0, 3.0, 0]), LOCOBOT_CAMERA), np.ones((128, 160))
    image[:120], floor[:85] = 0, 0.55
    edges = {
        "black": color_keyframe(0, image, LOCOBOT_CAMERA).observation,
        "unsure": FloorEdge.from_probability(floor, LOCOBOT_CAMERA),
    }
    grid = Grid()
    grid.insert(np.zeros(3), edges[spoil].view())
    occupancy = grid.occupancy()
    assert OCCUPIED not in occupancy.cells
    assert occupancy.centres(occupancy.cells == FREE)[:, 0].max() < 1.5


def test_no_floor_is_freed_behind_a_wall_that_hides_part_of_the_view():
    floor, grid = np.zeros((128, 160)), Grid()
    floor[60:, :40] = 1
    grid.insert(np.zeros(3), FloorEdge.from_probability(floor, LOCOBOT_CAMERA).view())
    free = grid.occupancy().centres(grid.occupancy().cells == FREE)
    assert free[free[:, 0] > 0.3, 1].min() > 0.15


def test_speckle_is_learned_away_with_no_labels(house, trips, calibration):
    records = [speckled(trip.record) for trip in trips[:2]]
    sight = teaching.teach(records, calibration)

    def misses(record, vision):
        ends = np.array([k.observation.view().far for k in perceived_again(record, vision).keyframes])
        return np.mean(np.linalg.norm(ends - truth, axis=2) > 0.1)

    unseen = replace(trips[2].record, keyframes=trips[2].record.keyframes[::3])
    truth = np.array([true_view(house, pose, LOCOBOT_CAMERA).far for pose in true_poses(trips[2])[::3]])
    before, after = (misses(speckled(unseen), vision) for vision in (None, sight.vision))
    assert sight.adopted and after < 0.8 * before

    rng = np.random.default_rng(0)
    poses = [house.plan.random_pose(rng, 0.25) for _ in range(300)]
    walls = [house.color(p, LOCOBOT_CAMERA) for p in poses if house.scan(p, 0.3, np.zeros(1))[0] < 0.5]
    close_ups = speckled(Record(keyframes=[color_keyframe(0, wall, LOCOBOT_CAMERA) for wall in walls]))
    views = [k.observation.view() for k in perceived_again(close_ups, sight.vision).keyframes]
    assert len(views) > 10 and np.mean([view.far[:, 0] > 1 for view in views]) < 0.1


def test_clean_pictures_leave_vision_alone_and_a_worse_network_is_refused_or_replaced(trips, calibration):
    records = [trip.record for trip in trips]
    kept = teaching.teach(records, calibration)
    assert (kept.vision, kept.adopted) == (None, False)

    all_floor = Vision(shipped_vision().weights | {"output.0.bias": np.full(4, 100)})
    assert not Exam(cut_clips(records)[-3:], calibration).decide(all_floor).adopted
    mended = teaching.teach(records, replace(calibration, vision=all_floor))
    assert (mended.vision, mended.adopted) == (None, True)


def test_lessons_that_ruin_the_network_are_not_adopted(trips, calibration, monkeypatch):
    monkeypatch.setattr(teaching, "GOOD_ENOUGH", 1)
    monkeypatch.setattr(teaching, "RELEARNING", (3, 0.02))
    sight = teaching.teach([trip.record for trip in trips[:2]], calibration)
    assert (sight.vision, sight.adopted) == (None, False) and sight.verdict.endswith("Trained on the CPU.")


def test_a_network_halfway_to_another_has_the_mean_of_their_weights():
    shipped = shipped_vision()
    halfway = Vision({name: 3 * weight for name, weight in shipped.weights.items()}).halfway_to(shipped)
    for name, weight in shipped.weights.items():
        assert halfway.weights[name].dtype == weight.dtype
        assert np.allclose(halfway.weights[name], 2 * weight, rtol=2e-3, atol=1e-6)


def test_pictures_read_side_by_side_give_the_same_edges(trips, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    record = replace(trips[0].record, keyframes=trips[0].record.keyframes[::10])
    again = perceived_again(record, Vision(shipped_vision().weights))
    assert np.array_equal(*([k.observation.rows for k in one.keyframes] for one in (record, again)))


def test_the_graph_that_the_robot_runs_is_the_network_that_trains(approach):
    rng, images = np.random.default_rng(0), approach[0].images[:2]
    weights = shipped_vision().weights.items()
    changed = Vision({name: weight * rng.uniform(0.7, 1.3, weight.shape) for name, weight in weights})
    with torch.no_grad():
        trained = FloorNetwork.of(changed)(torch.tensor(images)).sigmoid().numpy()
    assert changed.floor_probabilities(images) == pytest.approx(trained, abs=1e-3)
    assert np.abs(shipped_vision().floor_probabilities(images) - trained).max() > 0.1


def test_modas_differentiable_ego_map_is_the_mappers(house, trips):
    floor = shrink(house.labelled_color(true_poses(trips[0])[20], LOCOBOT_CAMERA)[1].astype(np.float32))
    soft = ego_maps(torch.tensor(floor)[None], projection(CAMERA)[None])[0].numpy() > 0.5
    drawn = ego_map(FloorEdge.from_probability(floor, CAMERA).view()) > 127
    assert soft[0].sum() > 20 and np.mean(drawn[0][soft[0]]) > 0.7
    assert np.mean(drawn[1][soft[1]]) > 0.9


def test_both_of_modas_stages_train_and_answer_to_validation(trips, monkeypatch):
    for module, name, value in ((style, "STEPS", 20), (stages, "STEPS", 3), (stages, "STYLE_MAPS", 5)):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("gmc_ros.adaptation.paper.ROUND", 2)
    record = trips[0].record
    start, clip = method_named("moda").untrained(), Clip.of(cut_clips([record])[0], Calibration())
    restyled = stages.restyled_vision(shipped_vision(), [clip])
    assert not np.array_equal(restyled.weights["output.0.bias"], shipped_vision().weights["output.0.bias"])
    adaptation, _ = method_named("moda").adapt_all([record, trips[1].record], start)
    assert adaptation.calibration.head.method == "moda" and "Vision is unchanged" in adaptation.verdict


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corruption_grows_with_its_level(camouflaged, name):
    image = camouflaged.color(np.zeros(3), LOCOBOT_CAMERA)
    mild, severe = (Corruption(name, level)(image, np.random.default_rng(0)) for level in (1, 5))
    assert 0 < np.abs(mild - image.astype(int)).mean() < np.abs(severe - image.astype(int)).mean()
    with pytest.raises(GmcError, match="level from 1 to 5"):
        Corruption(name, 6)
