"""Our nodes, each in its process, beside a base on the wall clock: python -m experiments.real_time --help"""

import json
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import rclpy
from geometry_msgs.msg import Twist
from rclpy.executors import Executor, SingleThreadedExecutor
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger
from tf2_ros import Buffer, TransformListener

from experiments.loopback import keep_on_loopback
from gmc_ros.geometry.camera import Camera
from gmc_ros.nodes.adapter import Adapter
from gmc_ros.nodes.base import BaseNode, latched, run
from gmc_ros.nodes.mapper import Mapper
from gmc_ros.nodes.round_trip import RoundTrip
from gmc_ros.storage.messages import Message
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.furniture import box
from sim_bridge.node import Sim
from sim_bridge.robot import START_TIME, TICK
from sim_bridge.scene import Part, Scene
from sim_bridge.textures import Textures

SETTINGS = """
topics: {tf: tf}
driving: {steps: 25, speed: 0.3, turn_speed: 0.8}
hazards: {bump: {topic: bump, type: std_msgs/msg/Bool, field: data}}
"""
NAMESPACE, HOUSE = "/sim", "3000"
LOOKUP_PERIOD, TOLERANCE = 0.05, 0.2  # Nav2's
PATIENCE = 60
UNDER_WAY = 14  # commands


def _intruder(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The colours of a crate half a metre before the robot, and the pixels that it covers."""
    wood = Textures(np.random.default_rng(0), None).wood()
    solids = box((-2, 2), (-2, 2), (-0.1, 0), wood), box((0.5, 0.8), (-0.2, 0.2), (0, 1), wood)
    world = EmbeddedWorld(Scene([Part(s.triangles, s.triangles[..., 1:], s.texture) for s in solids]))
    hidden = world.depth(np.zeros(3), camera) < 0.65
    return world.color(np.zeros(3), camera)[hidden], hidden


class Base(Sim):
    """Ticks in real time, whatever the other nodes do, and has whichever fault it is sent."""

    _fault = ""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.robot.ticks = int((time.time() - START_TIME) / TICK)
        self.robot.ticks_per_frame = self.parameter("ticks_per_frame", 4)
        self._intruder, self._hidden = _intruder(self.robot.camera)
        self.create_subscription(String, "fault", self._on_fault, 1)

    def _on_fault(self, message: String) -> None:
        self._fault = message.data
        if self._fault == "stuck":
            self._command = np.zeros(2)
        if self._fault == "jump":
            self.robot.odometry = self.robot.odometry + np.array([2, 0, 0])

    def spin(self, executor: Executor) -> None:
        executor.spin_once(timeout_sec=max(self.robot.time + TICK - time.time(), 0))
        if self.robot.time + TICK <= time.time():
            self.tick()

    def _on_command(self, message: Twist) -> None:
        super()._on_command(Twist() if self._fault == "stuck" else message)

    def publish(self, topic: str, message: Message) -> None:
        if topic == "scan" and self._fault == "intruder":
            message.ranges[120:240] = 0.25
        if topic.endswith("color/image_raw") and self._fault == "intruder":
            message.data.reshape(message.height, message.width, 3)[self._hidden] = self._intruder
        if topic != self._fault:
            super().publish(topic, message)


def _serve(kind: type[BaseNode], parameters: dict[str, object]) -> None:
    # A handler runs in the thread of the control loop.
    signal.signal(signal.SIGUSR2, lambda number, frame: 1 / 0)
    signal.signal(signal.SIGALRM, lambda number, frame: time.sleep(1))
    words = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    run(kind, ["--ros-args", "-r", f"__ns:={NAMESPACE}", "--log-level", "error", *words])


@contextmanager
def running(kind: type[BaseNode], **parameters: object) -> Iterator[BaseProcess]:
    process = get_context("spawn").Process(target=_serve, args=(kind, parameters))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


class Bench:
    def __init__(self, stack: ExitStack, sensor: str, **base: object) -> None:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        (folder / "robot.yaml").write_text(SETTINGS)
        self.settings = {"robot": folder / "robot.yaml", "sensor": sensor, "output": folder / "out"}
        remappings = ["--ros-args", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
        self.node = rclpy.create_node("bench", namespace=NAMESPACE, cli_args=remappings)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        stack.callback(self.node.destroy_node)
        stack.enter_context(running(Base, sensor=sensor, scene=f"'{HOUSE}'", **base))
        self.commands: list[Twist] = []
        self.node.create_subscription(Twist, "cmd_vel", self.commands.append, 100)
        kinds = {"bump": Bool, "fault": String, "cmd_vel": Twist}
        self.outlets = {topic: self.node.create_publisher(kind, topic, 1) for topic, kind in kinds.items()}
        self.start, self.cancel = (
            self.node.create_client(Trigger, f"round_trip/{s}") for s in ("start", "cancel")
        )

    def wait(self, condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
        deadline = time.monotonic() + seconds
        while not (holds := bool(condition())) and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.002)
        return holds

    def drive(self) -> None:
        """Returns once the robot has driven forward for long enough to be under way."""
        self.commands.clear()
        for _ in range(2 * PATIENCE):
            if self.wait(self._is_under_way, 0.5):
                return
            self.start.call_async(Trigger.Request())
        raise TimeoutError("the robot does not drive")

    def _is_under_way(self) -> bool:
        return sum(command.linear.x > 0 for command in self.commands[-UNDER_WAY:]) == UNDER_WAY


def _send(number: int, node: str = "driver") -> Callable:
    return lambda bench, processes: os.kill(processes[node].pid, number)


def _fault(name: str) -> Callable:
    return lambda bench, processes: bench.outlets["fault"].publish(String(data=name))


def _joystick(bench: Bench, processes: object) -> None:
    command = Twist()
    command.linear.x = 0.01
    bench.outlets["cmd_vel"].publish(command)


CAUSES: dict[str, Callable] = {
    "A hazard": lambda bench, processes: bench.outlets["bump"].publish(Bool(data=True)),
    "Cancel": lambda bench, processes: bench.cancel.call_async(Trigger.Request()),
    "Another driver": _joystick,
    "An obstacle steps in": _fault("intruder"),
    "No progress": _fault("stuck"),
    "Frames stop": _fault("scan"),
    "Odometry stops": _fault("odom"),
    "Odometry jumps": _fault("jump"),
    "The control loop stalls": _send(signal.SIGALRM),
    "The adapter dies": _send(signal.SIGUSR1),
    "The mapper dies": _send(signal.SIGKILL, "mapper"),
}
CAMERA_CAUSES: dict[str, Callable] = {"An obstacle steps before the RGB camera": _fault("intruder")}
ENDINGS: dict[str, Callable] = {  # of the driver's process
    "An exception": _send(signal.SIGUSR2),
    "SIGINT": _send(signal.SIGINT),
    "SIGTERM": _send(signal.SIGTERM),
}


def _stop_delays(sensor: str, causes: dict[str, Callable], repeats: int) -> Iterator[tuple[str, list[float]]]:
    kinds, rng = {"mapper": Mapper, "driver": RoundTrip}, np.random.default_rng(0)
    with ExitStack() as stack:
        bench, processes = Bench(stack, sensor, ticks_per_frame=1), dict[str, BaseProcess]()
        for name, cause in causes.items():
            delays = []
            for _ in range(repeats):
                for node, kind in kinds.items():
                    if node not in processes or not processes[node].is_alive():
                        shutil.rmtree(str(bench.settings["output"]), ignore_errors=True)
                        processes[node] = stack.enter_context(running(kind, **bench.settings))
                bench.drive()
                bench.wait(lambda: False, rng.uniform(0, 0.1))
                began = time.monotonic()
                cause(bench, processes)
                bench.wait(lambda: not bench.commands[-1].linear.x)
                delays.append(time.monotonic() - began)
                if name in ENDINGS:
                    processes["driver"].join()
                bench.cancel.call_async(Trigger.Request())
                bench.outlets["bump"].publish(Bool())
                bench.outlets["fault"].publish(String())
                bench.wait(lambda: False, 1.5)
            yield name, delays


@click.group()
def main() -> None:
    keep_on_loopback()
    os.environ.update(OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")  # as a node's executable does
    rclpy.init(args=[])


@main.command()
@click.option("--repeats", default=5, show_default=True)
def stops(repeats: int) -> None:
    """From each cause to a zero on the velocity topic, with odometry and the sensor at 20 Hz."""
    click.echo("| Cause | Median (ms) | Worst (ms) |\n| --- | --- | --- |")
    for sensor, causes in (("scan", CAUSES | ENDINGS), ("rgb", CAMERA_CAUSES)):
        for name, delays in _stop_delays(sensor, causes, repeats):
            click.echo(f"| {name} | {1000 * np.median(delays):.0f} | {1000 * max(delays):.0f} |")


@main.command()
@click.option("--method", default="fast", show_default=True)
def lookups(method: str) -> None:
    """Looks up map -> base as Nav2 does, through two trips with a noisy camera and all the training."""
    with ExitStack() as stack:
        bench, buffer = Bench(stack, "rgb", corruption="dark_room"), Buffer()
        stack.enter_context(running(Mapper, **bench.settings, method=method))
        stack.enter_context(running(RoundTrip, **bench.settings, trips=2))
        stack.enter_context(running(Adapter))
        TransformListener(buffer, bench.node)
        bench.drive()
        began, found, results, base_late = time.monotonic(), list[bool](), list[String](), 0
        bench.node.create_subscription(String, "results", results.append, latched())
        while not results:
            due, now = began + len(found) * LOOKUP_PERIOD, bench.node.get_clock().now()
            found.append(bench.wait(lambda: buffer.can_transform("map", "base_link", now), TOLERANCE))  # noqa: B023
            base_late += not buffer.can_transform("odom", "base_link", now)
            bench.wait(lambda: False, due + LOOKUP_PERIOD - time.monotonic())
        verdict = json.loads(Path(results[0].data, "summary.json").read_text())["verdict"]
    click.echo(
        f"{found.count(False)} of {len(found)} lookups failed, {base_late} for want of the base's own TF."
    )
    click.echo(verdict)


if __name__ == "__main__":
    main()
