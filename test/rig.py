"""The simulated robot and our nodes in one process, over real topics, stepped a tick at a time."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from gmc_ros.nodes.base import BaseNode, latched
from gmc_ros.nodes.conversions import Progress
from gmc_ros.storage.messages import Message
from sim_bridge.node import Sim
from sim_bridge.robot import TICK

PATIENCE = 900  # seconds; only so that a broken graph fails rather than hangs

Fault = Callable[[str, Message], Message]  # what the robot publishes in a message's place; None for nothing


class Rig:
    def __init__(
        self, folder: Path, sensor: str = "scan", settings: dict | None = None, **robot: Any
    ) -> None:
        rclpy.init()
        self._executor, self._nodes = SingleThreadedExecutor(), list[BaseNode]()
        self.folder, self.sensor = folder, sensor
        (folder / "robot.yaml").write_text(yaml.safe_dump(settings or {}))
        self.probe = rclpy.create_node("probe")
        self._executor.add_node(self.probe)
        self.fault: Fault = lambda topic, message: message
        self.sim = self.add(Sim, sensor=sensor, scene="201", **robot)
        publish = self.sim.publish

        def faulty(topic: str, message: Message) -> None:
            if (changed := self.fault(topic.lstrip("/"), message)) is not None:
                publish(topic, changed)

        self.sim.publish = faulty
        self._progress = self.listen(DiagnosticArray, "round_trip/progress", latched(100))
        self._diagnostics = self.listen(DiagnosticArray, "diagnostics")

    def add(self, kind: type[BaseNode], **parameters: Any) -> Any:
        defaults = {"robot": self.folder / "robot.yaml", "output": self.folder / "out", "sensor": self.sensor}
        given = {name: str(value) for name, value in defaults.items()} | parameters
        node = kind(parameter_overrides=[Parameter(name, value=value) for name, value in given.items()])
        self._executor.add_node(node)
        self._nodes.append(node)
        return node

    def close(self) -> None:
        for node in reversed(self._nodes):
            node.finished.set()
            node.close()
            node.destroy_node()
        self.probe.destroy_node()
        rclpy.shutdown()

    def listen(self, kind: type, topic: str, qos: Any = 1000) -> list[Message]:
        heard: list[Message] = []
        self.probe.create_subscription(kind, topic, heard.append, qos)
        return heard

    def tick(self) -> None:
        """One of the robot's, and all that the nodes make of it."""
        self.sim.tick()
        try:
            while True:
                handler, _, _ = self._executor.wait_for_ready_callbacks(timeout_sec=0.001)
                handler()
                handler.result()
        except TimeoutException:
            return

    def run(self, seconds: float) -> None:
        """Of the robot's time."""
        for _ in range(round(seconds / TICK)):
            self.tick()

    def until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.progress}; {self.status('tracking')}; {self.status('driving')}")
            self.tick()

    def call(self, service: str) -> Trigger.Response:
        client = self.probe.create_client(Trigger, service)
        self.until(client.service_is_ready)
        answer = client.call_async(Trigger.Request())
        self.until(answer.done)
        self.probe.destroy_client(client)
        return answer.result()

    @property
    def progress(self) -> Progress:
        return Progress.of(self._progress[-1])[0] if self._progress else Progress("idle")

    def status(self, name: str) -> dict[str, str]:
        """The latest of this name on /diagnostics: its values, and its text as "message"."""
        for status in (report.status[0] for report in reversed(self._diagnostics)):
            if status.name.endswith(name):
                return {entry.key: entry.value for entry in status.values} | {"message": status.message}
        return {"message": ""}
