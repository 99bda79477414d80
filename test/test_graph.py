"""The launch file in the loop with the simulator, over real DDS."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import cv2
import numpy as np
import psutil
import pytest
import rclpy
import scenario
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist
from nav_msgs.msg import OccupancyGrid
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import Occupancy
from gmc_ros.nodes.base import QuickExecutor, latched
from gmc_ros.nodes.conversions import Progress
from gmc_ros.pipeline import Pipeline
from gmc_ros.storage.calibrations import load_calibration
from gmc_ros.storage.maps import read_trajectory
from gmc_ros.storage.messages import planar_pose
from gmc_ros.storage.surveys import write_survey
from sim_bridge.robot import Robot, open_world
from sim_bridge.walks import tour

ROOT = Path(__file__).parent.parent
LAUNCH = sys.executable, ROOT / "scripts/run_launch.py"
# Under colcon, the demo script would build an environment of its own.
DEMO = (ROOT / "scripts/demo",) if "GMC_ROS_RUNTIME" in os.environ else (*LAUNCH, "adapt.launch.py")
PATIENCE = 900  # only so that a broken graph fails rather than hangs


class Probe:
    def __init__(self):
        self.node = rclpy.create_node("probe")
        self._executor = QuickExecutor()
        self._executor.add_node(self.node)

    def listen(self, kind, topic, qos=1000):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            self._executor.spin_once(timeout_sec=0.05)

    def idle(self, seconds):
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end)

    def call(self, service):
        client = self.node.create_client(Trigger, service)
        assert client.wait_for_service(PATIENCE)
        answer = client.call_async(Trigger.Request())
        self.wait(answer.done)
        return answer.result()

    def start_trips(self):
        self.wait(lambda: self.call("/round_trip/start").success or self.idle(0.2))


@pytest.fixture
def probe():
    rclpy.init()
    probe = Probe()
    yield probe
    probe.node.destroy_node()
    rclpy.shutdown()


@pytest.fixture(autouse=True)
def ros_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@contextmanager
def running(*command, log=None):
    with (log or Path(os.devnull)).open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, start_new_session=True)
        try:
            yield process
        finally:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
                try:
                    process.wait(60)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
                    raise


def node(name, **parameters):
    assignments = [word for key, value in parameters.items() for word in ("-p", f"{key}:={value}")]
    return running(ROOT / "libexec" / name, "--ros-args", *assignments)


def phase(progress):
    return Progress.of(progress[-1])[0].phase if progress else None


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def is_moving(command):
    return bool(command.linear.x or command.angular.z)


def test_localize_launch_finds_the_robot_in_a_saved_map(probe, house, tmp_path):
    drive, pipeline = tour(Robot(house), house.plan, 40, "scan"), Pipeline()
    list(drive.play(pipeline))
    write_survey(tmp_path, pipeline.survey(), "scan")
    arguments = ["localize.launch.py", f"map:={tmp_path}", "scene:=201", "sensor:=scan", "adapter:=false"]
    with running(*LAUNCH, *arguments) as launch:
        poses, transforms = (
            probe.listen(PoseWithCovarianceStamped, "/sim/pose"),
            probe.listen(TFMessage, "/sim/tf"),
        )
        probe.wait(lambda: any(m.transforms[0].header.frame_id == "map" for m in transforms) or launch.poll())
        probe.wait(lambda: poses and poses[-1].pose.covariance[0] < 0.01)
    assert np.abs(planar_pose(poses[-1].pose.pose)).max() < 0.02 and launch.returncode == 0


def test_the_demo_maps_the_house_from_rgb_and_corrects_its_odometry(probe, simulator, tmp_path):
    output, log = tmp_path / "out", tmp_path / "log"
    arguments = scenario.arguments(output, simulator, trips=2) | {"bag": str(tmp_path / "bag")}
    with running(*DEMO, *map(":=".join, arguments.items()), log=log) as launch:
        maps = probe.listen(OccupancyGrid, "/sim/map", latched())
        paths = probe.listen(PathMessage, "/sim/path", latched())
        poses = probe.listen(PoseWithCovarianceStamped, "/sim/pose")
        overlays = probe.listen(Image, "/sim/overlay", 1)
        transforms = probe.listen(TFMessage, "/sim/tf")
        probe.wait(lambda: len(maps) > 5 or launch.poll() is not None)
        topics = {name for name, _ in probe.node.get_topic_names_and_types()}
        probe.wait(lambda: launch.poll() is not None)
    assert launch.returncode == 0, log.read_text()

    assert {topic for topic in topics if not topic.startswith("/sim/")} <= {"/rosout", "/parameter_events"}
    assert set(maps[-1].data) == {-1, 0, 100} and len(maps[-1].data) > len(maps[0].data)
    assert len(paths[-1].poses) > 100 and poses[-1].pose.covariance[35] > 0
    assert (overlays[-1].width, overlays[-1].height, len(overlays[-1].data)) == (320, 180, 320 * 180 * 3)
    links = {(link.header.frame_id, link.child_frame_id) for m in transforms for link in m.transforms}
    assert links == {("map", "odom"), ("odom", "base_link")}

    scenario.check(output)
    errors = json.loads((output / "score.json").read_text())
    assert f"after  {errors['after']['position_m']:.3f} m" in log.read_text()
    assert "Left turns read" in (output / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "ros/gmc_ros").exists()

    image = cv2.imread(str(output / "map.pgm"), cv2.IMREAD_UNCHANGED)[::-1]
    saved = Occupancy(image, np.array(yaml.safe_load((output / "map.yaml").read_text())["origin"][:2]))
    start, plan = read_trajectory(output / "truth.tum")[1][0], open_world("202").plan
    walls, floor = (
        plan.clearance[plan.cells(se2.apply(start, saved.centres(image == grey)))] for grey in (0, 254)
    )
    assert np.mean(walls < 0.1) > 0.85 and np.mean(floor > 0) > 0.95 and len(floor) * 0.05**2 > 15

    # No frame was lost: the recorded bag, which holds them all, gives as many keyframes as the live run.
    subprocess.run(
        ["gmc", "map", tmp_path / "bag", "--calibration", output, "-o", tmp_path / "again"], check=True
    )
    live, again = (json.loads((tmp_path / name / "summary.json").read_text()) for name in ("out", "again"))
    assert live["runs"][0]["keyframes"] == pytest.approx(again["runs"][0]["keyframes"], rel=0.03)


def test_a_real_robot_waits_to_be_started_and_remembers_its_calibration(probe, tmp_path):
    (tmp_path / "rosie.yaml").write_text("driving: {steps: 25}")
    launch = [*DEMO, f"robot:={tmp_path / 'rosie.yaml'}", "sensor:=scan", "trips:=2"]
    commands = probe.listen(Twist, "/cmd_vel")
    with node("sim", sensor="scan", severity=2.0):
        with running(*launch, f"output:={tmp_path / 'first'}"):
            maps = probe.listen(OccupancyGrid, "/map", latched())
            probe.wait(lambda: len(maps) > 2)
            assert not commands
            probe.start_trips()
            probe.wait((tmp_path / "first/summary.json").exists)
            assert any(map(is_moving, commands)) and not is_moving(commands[-1])
        remembered = load_calibration(tmp_path / "ros/gmc_ros/rosie/scan-fast").adaptation
        assert remembered.adopted

        with running(*launch, f"output:={tmp_path / 'second'}"):
            probe.wait(lambda: probe.call("/mapper/save").success or probe.idle(0.2))
    used = json.loads((tmp_path / "second/summary.json").read_text())["calibration"]
    assert used["head"] == remembered.calibration.head.weight.tolist()


def test_ordinary_driving_teaches_too_and_can_be_rolled_back(probe, tmp_path):
    def calibration():
        ours = [report.status[0] for report in diagnostics if report.status[0].name.endswith("calibration")]
        return (
            {"message": ours[-1].message} | {entry.key: entry.value for entry in ours[-1].values}
            if ours
            else {}
        )

    def steer(pose):
        if steering.is_set():
            joystick.publish(circle)

    diagnostics = probe.listen(DiagnosticArray, "/diagnostics")
    poses = probe.listen(PoseWithCovarianceStamped, "/pose")
    joystick, circle = probe.node.create_publisher(Twist, "/cmd_vel", 1), Twist()
    circle.linear.x, circle.angular.z = 0.1, 0.5
    probe.node.create_subscription(PoseWithCovarianceStamped, "/pose", steer, 1)
    memory, steering = tmp_path / "memory", Event()
    steering.set()
    with (
        node("sim", sensor="scan", severity=2.0),
        node("mapper", sensor="scan", output=tmp_path / "out", memory=memory),
        node("adapter"),
    ):
        assert not probe.call("/mapper/rollback").success
        probe.wait(lambda: calibration().get("adopted") == "True")
        assert calibration()["message"].startswith("Adopted") and "Left turns" in calibration()["learned"]
        assert load_calibration(memory / "scan-fast").adaptation.calibration.parameters.any()
        steering.clear()
        probe.wait(lambda: probe.idle(1.5) or calibration()["waiting for the adapter"] == "False")
        assert probe.call("/mapper/rollback").success
        probe.wait(lambda: calibration()["rolled back"] == "True" and not calibration()["learned"])
        assert not load_calibration(memory / "scan-fast").adaptation.calibration.parameters.any()
    positions = np.array([[message.pose.pose.position.x, message.pose.pose.position.y] for message in poses])
    assert np.linalg.norm(np.diff(positions[len(poses) // 4 :], axis=0), axis=1).max() < 0.08


@pytest.mark.parametrize("cause", ["cancel", "SIGINT", "SIGTERM", "SIGTSTP", "mapper dies"])
def test_the_last_command_is_zero_however_a_trip_ends(probe, tmp_path, cause):
    commands = probe.listen(Twist, "/cmd_vel")
    progress = probe.listen(DiagnosticArray, "/round_trip/progress", latched(100))
    with (
        node("sim", sensor="scan"),
        node("mapper", sensor="scan", output=tmp_path / "out") as mapper,
        node("round_trip", trips=100) as round_trip,
    ):
        probe.start_trips()
        probe.wait(lambda: sum(map(is_moving, commands)) > 30)
        if cause == "cancel":
            assert probe.call("/round_trip/cancel").success
        elif cause.startswith("SIG"):
            round_trip.send_signal(getattr(signal, cause))
            assert round_trip.wait(PATIENCE) == 0
        else:
            mapper.kill()
        probe.wait(lambda: phase(progress) == "stopped")
        probe.idle(1)
        assert not is_moving(commands[-1])
        sent = len(commands)
        probe.idle(0.5)
        assert len(commands) == sent
    assert cause == "mapper dies" or load_calibration(tmp_path / "out").identity.sensor == "scan"


def test_killing_the_launch_stops_the_robot(probe, tmp_path):
    commands = probe.listen(Twist, "/sim/cmd_vel")
    with running(*DEMO, "sensor:=scan", "trips:=100", f"output:={tmp_path / 'out'}") as launch:
        probe.wait(lambda: sum(map(is_moving, commands)) > 30)
        nodes = psutil.Process(launch.pid).children()
        launch.kill()
        probe.wait(lambda: not any(map(is_running, nodes)))
        probe.idle(0.5)
    assert not is_moving(commands[-1])
    assert (tmp_path / "out/map.yaml").exists()


def test_a_dead_adapter_ends_the_trips_but_not_the_mapping(probe, tmp_path):
    (tmp_path / "rosie.yaml").touch()
    arguments = [f"robot:={tmp_path / 'rosie.yaml'}", "sensor:=scan", f"output:={tmp_path / 'out'}"]
    progress = probe.listen(DiagnosticArray, "/round_trip/progress", latched(100))
    with node("sim", sensor="scan"), running(ROOT / "scripts/demo", *arguments) as launch:
        probe.start_trips()
        (adapter,) = [
            child for child in psutil.Process(launch.pid).children() if child.cmdline()[1].endswith("adapter")
        ]
        adapter.kill()
        probe.wait(lambda: phase(progress) == "stopped")
        assert Progress.of(progress[-1])[0].reason == "the adapter has died"
        assert probe.call("/mapper/save").success


@pytest.mark.parametrize("text", ["junk", "newer", "other robot"])
def test_a_remembered_calibration_that_cannot_serve_is_named_and_kept(tmp_path, text):
    stored = (ROOT / "test/calibration_v1.safetensors").read_bytes()
    data = {"junk": stored[:-5], "newer": stored.replace(b'ion": 1', b'ion": 9')}.get(text)
    path = tmp_path / "rgb-fast/calibration.safetensors"
    path.parent.mkdir()
    path.write_bytes(data := data or stored.replace(b"base_link", b"other_bot"))
    command = [ROOT / "libexec/mapper", "--ros-args", "-p", f"memory:={tmp_path}"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 1 and str(path) in ended.stderr and path.read_bytes() == data


def test_an_interpreter_without_the_libraries_is_named_with_the_fix():
    command = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        f"import sys; sys.path += ['.']; exec(open('{ROOT}/libexec/mapper').read())",
    ]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.stderr.startswith(f"error: {sys.executable} lacks") and "virtual environment" in ended.stderr


def test_the_doctor_says_what_a_preset_misses_and_fails():
    ended = subprocess.run(
        ["gmc", "doctor", "--robot", "turtlebot4", "--seconds", "1"], capture_output=True, text=True
    )
    assert ended.returncode == 1 and "FIX waiting for /odom, which has no publisher" in ended.stdout
    assert "install irobot_create_msgs" in ended.stdout


def test_it_refuses_to_start_without_a_robot():
    as_typed = "ros2", "service", "call", "/round_trip/start", "std_srvs/srv/Trigger"
    with node("round_trip"):
        answer = subprocess.check_output(as_typed, text=True, timeout=PATIENCE)
    assert "success=False" in answer and "no fresh odometry on /odom" in answer


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("robot:=locobot", "locobot_kobuki"),
        ("trip:=3", "trips"),
        ("scene:=absent.glb", "absent.glb does not exist"),
    ],
)
def test_a_bad_argument_is_named_and_fails_the_demo(tmp_path, argument, named):
    ended = subprocess.run([*DEMO, argument], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode != 0 and named in ended.stdout + ended.stderr
