from functools import partial

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.mapping.grid import FREE, OCCUPIED, UNKNOWN, Grid, Occupancy
from gmc_ros.perception.range_fan import RangeFan
from gmc_ros.perception.sensing import Frame
from gmc_ros.pipeline import Pipeline, replay
from gmc_ros.record import Keyframe
from gmc_ros.storage.maps import write_map

ANGLES = np.linspace(-0.5, 0.5, 100)


def wall(distance):
    return RangeFan.from_scan(distance / np.cos(ANGLES), ANGLES, np.eye(4))


def cell(grid, *point):
    occupancy = grid.occupancy()
    return occupancy.cells[occupancy.index(np.array(point))]


def test_a_view_marks_free_floor_then_the_wall_and_nothing_behind_it():
    grid = Grid()
    grid.insert(np.array([0, 0, np.pi / 2]), wall(2.02))
    assert [cell(grid, 0.3, y) for y in (1.0, 2.02, 2.3, -0.5)] == [FREE, OCCUPIED, UNKNOWN, UNKNOWN]


def test_what_has_moved_is_cleared_however_long_it_stood():
    grid = Grid()
    for distance in [1.02] * 200 + [3.02] * 8:
        grid.insert(np.zeros(3), wall(distance))
    assert cell(grid, 1.02, 0) == FREE


@given(st.floats(8, 30), st.floats(-3.1, 3.1))
def test_growing_leaves_old_cells_where_they_were(distance, bearing):
    grid = Grid()
    grid.insert(np.zeros(3), wall(2.02))
    before = grid.occupancy()
    grid.insert(np.array([distance * np.cos(bearing), distance * np.sin(bearing), 0]), wall(1.0))
    after = grid.occupancy()
    assert np.array_equal(after.cells[after.index(before.centres(before.cells < 101))], before.cells.ravel())


def test_a_map_too_large_is_refused_and_the_old_one_kept():
    grid = Grid()
    grid.insert(np.zeros(3), wall(2.02))
    with pytest.raises(GmcError, match="400 m"):
        grid.insert(np.array([1e6, 0, 0]), wall(2))
    assert cell(grid, 2.02, 0) == OCCUPIED


def test_nav2_reads_a_saved_map_back_cell_for_cell(tmp_path):
    cells = np.random.default_rng(0).choice(np.array([-1, 0, 100], np.int8), (7, 11))
    write_map(tmp_path, Occupancy(cells, np.array([-1.5, 2.0])))
    description = yaml.safe_load((tmp_path / "map.yaml").read_text())
    darkness = 1 - cv2.imread(str(tmp_path / description["image"]), cv2.IMREAD_UNCHANGED)[::-1] / 255
    rules = [darkness > description["occupied_thresh"], darkness < description["free_thresh"]]
    assert np.array_equal(np.select(rules, [100, 0], -1), cells)
    assert description["origin"] == [-1.5, 2.0, 0.0]


def test_a_frame_waits_for_odometry_and_takes_the_pose_at_its_own_stamp():
    pipeline, start = Pipeline(), np.array([40, -25, np.radians(170)])
    pipeline.add_odometry(10.0, start)
    pipeline.add_frame(Frame(10.5, lambda: Keyframe(10.5, wall(2.02))))
    assert not pipeline.record.keyframes
    pipeline.add_odometry(11.0, np.array([40, -25, np.radians(170 + 90 - 360)]))
    assert_allclose(pipeline.estimate()[0], [0, 0, np.pi / 2], atol=1e-9)
    assert cell(pipeline.grid, *se2.rotate(np.pi / 4, np.array([2.02, 0]))) == OCCUPIED


def test_a_robot_at_rest_keeps_looking_but_records_nothing_new():
    pipeline = Pipeline()
    for stamp in np.arange(0, 20, 0.1):
        pipeline.add_odometry(stamp, np.zeros(3))
        pipeline.add_frame(
            Frame(stamp, lambda stamp=stamp: Keyframe(stamp, wall(1.02 if stamp < 5 else 3.02)))
        )
    assert len(pipeline.record.keyframes) == 1
    assert cell(pipeline.grid, 1.02, 0) == FREE


def test_new_weights_apply_from_the_present_pose_without_a_jump():
    pipeline = Pipeline()
    for step in range(11):
        pipeline.add_odometry(step, np.array([step, 0.0, 0.0]))
    spread = pipeline.estimate()[1][1, 1]
    pipeline.recalibrate(Calibration.from_parameters(-0.1 * np.eye(12)[0], Calibration().noise))
    assert_allclose(pipeline.estimate()[0], [10, 0, 0])
    pipeline.add_odometry(11, np.array([11.0, 0, 0]))
    assert_allclose(pipeline.estimate()[0], [10.9, 0, 0])
    assert pipeline.estimate()[1][1, 1] > spread > 0


def test_a_sensor_that_starts_late_still_leaves_a_standing_robot_a_record():
    pipeline = Pipeline()
    for stamp, distance in enumerate([np.nan, np.nan, 2.02, 2.02]):
        pipeline.add_odometry(stamp, np.zeros(3))
        pipeline.add_frame(Frame(stamp, partial(Keyframe, stamp, wall(distance))))
    assert cell(replay(pipeline.record, Calibration()).survey().draw(), 2.02, 0) == OCCUPIED
