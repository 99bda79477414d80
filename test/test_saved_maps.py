"""Coming back tomorrow: through files, commands and topics."""

import gzip
import json
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from buildings import placed
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from recordings import record
from tf2_msgs.msg import TFMessage

from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import FREE, OCCUPIED
from gmc_ros.nodes.base import latched
from gmc_ros.nodes.conversions import estimate_message, header, occupancy_of
from gmc_ros.nodes.mapper import Mapper
from gmc_ros.nodes.round_trip import RoundTrip
from gmc_ros.pipeline import Pipeline
from gmc_ros.storage import surveys
from gmc_ros.storage.maps import read_trajectory
from gmc_ros.storage.messages import planar_pose
from gmc_ros.storage.results import write_map_files
from gmc_ros.storage.surveys import PLACES, load_survey, write_survey
from gmc_ros.storage.tensors import Format
from sim_bridge import topics
from sim_bridge.robot import Robot
from sim_bridge.walks import tour


@pytest.fixture(scope="module")
def yesterday(house, tmp_path_factory):
    """A saved laser map of part of the house, its grid, and the true poses of the drive."""
    drive, pipeline, folder = (
        tour(Robot(house), house.plan, 80, "scan"),
        Pipeline(),
        tmp_path_factory.mktemp("map"),
    )
    list(drive.play(pipeline))
    write_survey(folder, pipeline.survey(), "scan")
    return folder, pipeline.survey().draw().occupancy(), drive.truth


def spin_in_a_bag(robot, path):
    published = [(robot.time, *topics.mounts(robot))]
    for _ in range(60):
        robot.tick(0.05, 0.5)
        published += [(robot.time, *each) for each in topics.tick_messages(robot, "scan")]
    return record(path, published)


def test_a_map_of_format_version_1_opens_whole(tmp_path):
    (tmp_path / PLACES).write_bytes(
        gzip.decompress(Path(__file__).with_name("places_v1.safetensors.gz").read_bytes())
    )
    survey = load_survey(tmp_path, "rgb")
    cells = survey.draw().occupancy().cells
    assert (len(survey.places), len(survey.links)) == (2, 1) and all(
        len(place.colours) for place in survey.places
    )
    assert np.sum(cells == FREE) > 300 and np.sum(cells == OCCUPIED) > 20


def test_a_map_that_cannot_be_used_is_refused_by_its_cause(yesterday, tmp_path, monkeypatch):
    with pytest.raises(GmcError, match="mapped with sensor scan"):
        load_survey(yesterday[0], "rgb")
    (tmp_path / "map.yaml").touch()
    with pytest.raises(GmcError, match="a grid alone"):
        load_survey(tmp_path / "map.yaml", "scan")
    (tmp_path / PLACES).write_bytes((yesterday[0] / PLACES).read_bytes()[:-100])
    with pytest.raises(GmcError, match="damaged"):
        load_survey(tmp_path, "scan")
    survey = load_survey(yesterday[0], "scan")
    with monkeypatch.context() as later:
        later.setattr(surveys, "FORMAT", Format(99, ""))
        write_survey(tmp_path, survey, "scan")
    with pytest.raises(GmcError, match="upgrade"):
        load_survey(tmp_path, "scan")


def test_a_bag_is_found_in_a_saved_map_and_adds_to_it_only_if_asked(gmc, yesterday, house, room, tmp_path):
    folder, grid, truth = yesterday
    robot = placed(house, truth[-1] + [0, 0, 1])
    bag = spin_in_a_bag(robot, tmp_path / "bag")
    assert gmc("map", bag, "--map", folder, "--localize", "-o", tmp_path / "found") is None
    assert gmc("map", bag, "--map", folder, "-o", tmp_path / "more") is None
    for name, done in (("found", "Localized in"), ("more", "Mapped on from")):
        end = read_trajectory(tmp_path / name / "trajectory.tum")[1][-1]
        assert np.abs(se2.difference(end, se2.between(truth[0], robot.true_pose))).max() < 0.03
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        assert not summary["runs"][0]["ended_lost"] and summary["verdict"].startswith(f"{done} {folder}")
    found, more = (load_survey(tmp_path / name, "scan") for name in ("found", "more"))
    assert np.array_equal(found.draw().occupancy().cells, grid.cells) and len(more.places) > len(found.places)

    elsewhere = spin_in_a_bag(Robot(room), tmp_path / "elsewhere")
    assert "was recognised" in gmc("map", elsewhere, "--map", folder, "-o", tmp_path / "none")
    assert "--map" in gmc("map", bag, "--localize", "-o", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_the_mapper_says_that_it_is_lost_takes_a_hint_and_finds_itself(rig, yesterday, house, room):
    folder, grid, truth = yesterday
    graph = rig()
    robot = graph.sim.robot
    robot.world, robot.true_pose = room, np.zeros(3)
    graph.add(Mapper, use_sim_time=True, map=str(folder), localize=True)
    graph.add(RoundTrip)
    maps, transforms = graph.listen(OccupancyGrid, "map", latched()), graph.listen(TFMessage, "/tf")
    poses = graph.listen(PoseWithCovarianceStamped, "pose")
    hints = graph.probe.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)

    def is_placed():
        return any(link.header.frame_id == "map" for one in transforms for link in one.transforms)

    graph.until(lambda: "lost" in graph.status("tracking")["message"] and maps)
    assert not is_placed() and poses[-1].pose.covariance[0] > 100
    graph.until(lambda: "lost" in graph.call("round_trip/start").message)

    hints.publish(estimate_message(header(0, "map"), np.array([1.0, 0.5, 0]), np.diag([0.25, 0.25, 0.07])))
    graph.until(lambda: graph.status("tracking").get("state") == "hinted" and is_placed())
    assert planar_pose(poses[-1].pose.pose) == pytest.approx([1, 0.5, 0], abs=0.01)

    robot.world, robot.true_pose = house, truth[len(truth) // 2]
    graph.until(lambda: graph.status("tracking")["message"] == "tracking")
    gap = se2.difference(planar_pose(poses[-1].pose.pose), se2.between(truth[0], robot.true_pose))
    assert np.abs(gap).max() < 0.03
    assert all(np.array_equal(occupancy_of(one).cells, grid.cells) for one in maps)

    def with_a_crate(topic, message):
        if topic == "scan":
            message.ranges[170:190] = 0.3
        return message

    graph.fault, live = with_a_crate, graph.listen(OccupancyGrid, "live_map", latched())
    crate = se2.apply(planar_pose(poses[-1].pose.pose), np.array([0.3, 0]))

    def shows_it(message):
        cells = occupancy_of(message)
        return np.linalg.norm(cells.centres(cells.cells == OCCUPIED) - crate, axis=1).min() < 0.06

    graph.until(lambda: live and shows_it(live[-1]))
    assert not shows_it(maps[-1])


def test_a_rest_after_long_driving_saves_the_map_while_mapping_goes_on(rig, monkeypatch):
    def slowly(*arguments):
        began.set()
        assert resumed.wait(100)
        write_map_files(*arguments)

    began, resumed, graph = Event(), Event(), rig()
    monkeypatch.setattr("gmc_ros.nodes.archive.BACKUP_PERIOD", 4.0)
    monkeypatch.setattr("gmc_ros.nodes.archive.write_map_files", slowly)
    graph.add(Mapper, use_sim_time=True)
    poses = graph.listen(PoseWithCovarianceStamped, "pose")
    graph.until(began.is_set)
    count = len(poses)
    graph.run(1)
    assert len(poses) > count + 10 and not (graph.folder / "out").exists()
    resumed.set()
    graph.until((graph.folder / "out/report.html").exists)
    assert len(load_survey(graph.folder / "out", "scan").places) == 1
