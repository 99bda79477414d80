"""Runs habitat-sim for habitat.py, in whichever Python has it. So it imports nothing of ours, and suits 3.9.

Each request is a line of JSON on stdin, and each answer a line of JSON with an array's bytes after it.
All is in Habitat's axes.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

MISSING = 3  # the exit code
ANSWERS = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)  # habitat-sim logs to stdout
try:
    import habitat_sim
    import magnum
except ModuleNotFoundError:
    sys.exit(MISSING)

KINDS = {"color": habitat_sim.SensorType.COLOR, "depth": habitat_sim.SensorType.DEPTH}
SAME_STOREY = 0.15  # metres


class Stage:
    def __init__(self, scene: str) -> None:
        settings = habitat_sim.SimulatorConfiguration()
        settings.scene_id = scene
        settings.gpu_device_id = 0 if Path("/dev/nvidiactl").exists() else -1
        # Textures are loaded only if a colour camera is there from the start.
        agent = habitat_sim.AgentConfiguration(sensor_specifications=[_sensor("color", 1, 1, 90.0)])
        self._sim = habitat_sim.Simulator(habitat_sim.Configuration(settings, [agent]))

    def render(self, kind: str, width: int, height: int, fov: float, pose: list[list[float]]) -> np.ndarray:
        sensor = _sensor(kind, width, height, fov)
        if sensor.uuid not in self._sim._sensors:
            self._sim.add_sensor(sensor)
        self._sim.get_agent(0).scene_node.transformation = magnum.Matrix4(np.array(pose))
        camera = self._sim._sensors[sensor.uuid]
        camera.draw_observation()
        return camera.get_observation()

    def floor(self, radius: float, height: float, climb: float, cell: float) -> np.ndarray:
        """The navmesh's triangles, on the lowest large island: a roof makes one too."""
        settings, paths = habitat_sim.NavMeshSettings(), self._sim.pathfinder
        settings.agent_radius, settings.agent_height, settings.agent_max_climb = radius, height, climb
        settings.cell_size, settings.cell_height, settings.edge_max_error = cell, climb / 4, 0.7
        if not self._sim.recompute_navmesh(paths, settings):
            return np.zeros((0, 3, 3))
        areas = np.array([paths.island_area(index) for index in range(paths.num_islands)])
        large = [int(index) for index in np.argsort(-areas) if areas[index] >= 0.3 * areas.max()]
        islands = [np.array(paths.build_navmesh_vertices(index)).reshape(-1, 3, 3) for index in large]
        levels = np.array([np.median(island[..., 1]) for island in islands])
        return islands[np.argmax(levels < levels.min() + SAME_STOREY)]


def _sensor(kind: str, width: int, height: int, fov: float) -> Any:
    sensor = habitat_sim.CameraSensorSpec()
    sensor.uuid, sensor.sensor_type = f"{kind} {width} {height} {fov}", KINDS[kind]
    sensor.resolution, sensor.hfov, sensor.position = [height, width], fov, [0.0, 0.0, 0.0]
    sensor.channels = 4 if kind == "color" else 1
    sensor.clear_color = [0.8, 0.8, 0.8, 1.0]
    return sensor


if __name__ == "__main__":
    stage = Stage(sys.argv[1])
    for line in sys.stdin:
        name, arguments = json.loads(line)
        answer = getattr(stage, name)(*arguments)
        ANSWERS.write(json.dumps([answer.dtype.str, answer.shape]).encode() + b"\n" + answer.tobytes())
        ANSWERS.flush()
    os._exit(0)  # tearing down a GL context can crash some drivers
