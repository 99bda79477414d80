"""The nodes in their own processes, on loopback."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosbags.highlevel import AnyReader
from rosidl_runtime_py.utilities import get_message

from experiments.speed.drives import HOUSE, Drive
from experiments.speed.library import Figure
from gmc_ros.nodes.base import latched
from gmc_ros.storage.messages import stamp_of
from sim_bridge.robot import START_TIME

ROOT = Path(__file__).parents[2]
OURS = ("mapper", "adapter", "round_trip")
SETTLING = 2.0  # seconds


@contextmanager
def _beside(*command: object) -> Iterator[tuple[psutil.Popen, Node, SingleThreadedExecutor]]:
    """A command, and a node to watch it with."""
    rclpy.init(args=[])
    node, executor = rclpy.create_node("benchmark"), SingleThreadedExecutor()
    executor.add_node(node)
    with TemporaryDirectory() as folder:
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL)
        try:
            yield process, node, executor
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
            process.wait()
            rclpy.shutdown()


def _peak_mib(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def live(drive: Drive, bag: Path) -> Iterator[Figure]:
    """Plays a bag to the mapper in real time. A frame is sent at its stamp, before odometry has passed it."""
    with AnyReader([bag]) as reader:
        messages = [(one.topic, one.msgtype, at * 1e-9, bytes(data)) for one, at, data in reader.messages()]
    mapper = ROOT / "libexec/mapper", "--ros-args", "--log-level", "error", "-p", f"sensor:={drive.sensor}"
    with _beside(*mapper) as (process, node, executor):
        outlets = {
            topic: node.create_publisher(get_message(kind), topic, latched() if "static" in topic else 10)
            for topic, kind in {message[:2] for message in messages}
        }
        poses: list[tuple[float, float]] = []
        looks: list[float] = []
        node.create_subscription(
            PoseWithCovarianceStamped, "pose", lambda m: poses.append((stamp_of(m), time.monotonic())), 100
        )
        node.create_subscription(OccupancyGrid, "local_map", lambda m: looks.append(stamp_of(m)), 100)
        while not all(outlet.get_subscription_count() for outlet in outlets.values()):
            executor.spin_once(0.1)
        offset, used = time.monotonic() + SETTLING - START_TIME, []
        for topic, _, stamp, data in messages:
            while (early := stamp + offset - time.monotonic()) > 0:
                executor.spin_once(early)
            outlets[topic].publish(data)
            used.append((stamp - START_TIME, sum(process.cpu_times()[:2])))
        peak = _peak_mib(process)
    stamps, arrivals = np.array(poses).T
    frames = np.array(looks[1:-1])
    latencies = 1e3 * (arrivals[np.searchsorted(stamps, frames)] - frames - offset)
    marks = np.array([0, drive.seconds, drive.seconds + SETTLING, drive.seconds + drive.rest])
    driving, _, resting = 100 * np.diff(np.interp(marks, *np.array(used).T)) / np.diff(marks)
    name = f"Mapper, {drive.sensor} at {drive.frame_rate} Hz, odometry at {drive.odometry_rate} Hz"
    yield f"{name}: driving", driving, "% of a core"
    yield f"{name}: at rest", resting, "% of a core"
    yield f"{name}: frame to pose, median", float(np.median(latencies)), "ms"
    yield f"{name}: frame to pose, 99th percentile", float(np.percentile(latencies, 99)), "ms"
    yield f"{name}: memory", peak, "MiB"


def demo() -> Iterator[Figure]:
    """As users first run it, but in a house that nothing was tuned on."""
    began, maps, peaks = time.monotonic(), list[float](), dict[str, float]()
    launch = sys.executable, ROOT / "scripts/run_launch.py", "adapt.launch.py", f"scene:={HOUSE}"
    with _beside(*launch) as (process, node, executor):
        node.create_subscription(
            OccupancyGrid, "/sim/map", lambda _: maps.append(time.monotonic()), latched()
        )
        while process.poll() is None:
            executor.spin_once(0.5)
            with suppress(psutil.Error, OSError, IndexError):  # they end at any time
                peaks |= {Path(child.cmdline()[1]).name: _peak_mib(child) for child in process.children()}
        if process.returncode:
            raise RuntimeError("the demo failed")
    yield "Launch to the first map", maps[0] - began, "s"
    yield "The whole demo", time.monotonic() - began, "s"
    yield f"Peaks of {', '.join(OURS)}, added up", sum(peaks[name] for name in OURS), "MiB"
