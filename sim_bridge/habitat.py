"""The Habitat back end. habitat-sim runs in a process of its own, as its Python is seldom ROS's."""

import json
import os
import subprocess
import sys
import weakref
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera, camera_mount
from sim_bridge.floor_plan import CELL, ROBOT_HEIGHT, ROBOT_RADIUS, STEP_HEIGHT, FloorPlan
from sim_bridge.glb import Z_UP_FROM_GLTF, is_z_up, read_meshes, save_glb
from sim_bridge.scene import Scene

PYTHON = "GMC_HABITAT_PYTHON"
WORKER = Path(__file__).with_name("habitat_worker.py")
MISSING = 3  # the worker's exit code
GET_IT = (
    "run `conda create -n habitat -c conda-forge -c aihabitat habitat-sim headless`,"
    f" and set {PYTHON} to that environment's python"
)
OPENGL_FROM_OPTICAL = np.diag([1, -1, -1])
LASER_SIDE = Camera.from_fov(2001, 1, np.pi / 2, np.eye(4))  # a quarter of the way round
FLOOR_SAMPLES = 25


def is_installed() -> bool:
    return PYTHON in os.environ or find_spec("habitat_sim") is not None


class HabitatWorld:
    def __init__(self, scene: Scene | Path) -> None:
        with TemporaryDirectory() as folder:
            self._start(_stage(scene, Path(folder)))
            navmesh = self._ask("floor", ROBOT_RADIUS, ROBOT_HEIGHT, STEP_HEIGHT, CELL) @ Z_UP_FROM_GLTF.T
        self.plan = FloorPlan.of_navmesh(navmesh)
        # A navmesh floats above the floor, so the floor's height is looked up.
        self._floor = float(np.median(navmesh[..., 2]))
        rng, down = np.random.default_rng(0), Camera.from_fov(1, 1, 0.01, camera_mount(0.3, np.pi / 2))
        drops = [self.depth(self.plan.random_pose(rng, 0), down) for _ in range(FLOOR_SAMPLES)]
        self._floor += down.position[2] - np.median(drops)

    def color(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        return cv2.cvtColor(self._render("color", pose, camera, cv2.INTER_LINEAR), cv2.COLOR_RGBA2RGB)

    def depth(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        depth = self._render("depth", pose, camera, cv2.INTER_NEAREST)
        return np.where(depth > 0, depth, np.inf)

    def scan(self, pose: np.ndarray, height: float, angles: np.ndarray) -> np.ndarray:
        level = Camera(LASER_SIDE.width, 1, LASER_SIDE.matrix, camera_mount(height, 0))
        depths = np.array([self.depth(pose + np.array([0, 0, k * np.pi / 2]), level)[0] for k in range(4)])
        side = np.rint(angles / (np.pi / 2)).astype(int)
        aside = angles - side * np.pi / 2
        columns = np.rint(level.matrix[0, 2] - level.matrix[0, 0] * np.tan(aside)).astype(int)
        return depths[side % 4, columns.clip(0, level.width - 1)] / np.cos(aside)

    def _render(self, kind: str, pose: np.ndarray, camera: Camera, interpolation: int) -> np.ndarray:
        """Habitat's cameras have square pixels about the picture's middle; others are resampled from one."""
        focal, size = camera.matrix.diagonal()[:2].max(), np.array([camera.width, camera.height])
        is_plain = np.allclose(camera.matrix[:2], np.column_stack([focal * np.eye(2), (size - 1) / 2]))
        heading, placed = se2.rotation_jacobian(pose[2]), np.eye(4)
        placed[:3, :3] = heading @ camera.mount[:3, :3] @ OPENGL_FROM_OPTICAL
        placed[:3, 3] = heading @ camera.position + [pose[0], pose[1], self._floor]
        placed[:3] = Z_UP_FROM_GLTF.T @ placed[:3]

        def plain(width: int, height: int) -> np.ndarray:
            fov = np.degrees(2 * np.arctan(width / 2 / focal))
            return self._ask("render", kind, width, height, fov, placed.tolist())

        if is_plain and not camera.distortion.any():
            return plain(camera.width, camera.height)
        places = focal * camera.undistorted(np.stack(np.meshgrid(*map(np.arange, size)), -1).astype(float))
        middle = np.ceil(np.abs(places).max(axis=(0, 1))).astype(int)
        columns, rows = (places + middle).astype(np.float32).transpose(2, 0, 1)
        return cv2.remap(plain(*(2 * middle + 1).tolist()), columns, rows, interpolation)

    def _start(self, stage: Path) -> None:
        self._python = os.environ.get(PYTHON, sys.executable)
        quiet = {"HABITAT_SIM_LOG": "quiet", "MAGNUM_LOG": "quiet"}
        # ROS's libraries and modules must not shadow those of another installation.
        inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        ros = tuple(filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)))
        libraries = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        inherited["LD_LIBRARY_PATH"] = os.pathsep.join(one for one in libraries if not one.startswith(ros))
        try:
            self._worker = subprocess.Popen(
                [self._python, WORKER, stage],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=quiet | inherited,
                start_new_session=True,  # Ctrl-C is ours; it ends as its input closes
            )
        except OSError as error:
            raise GmcError(f"{self._python} cannot be run ({error.strerror}): {GET_IT}") from error
        weakref.finalize(self, self._worker.communicate)

    def _ask(self, name: str, *arguments: object) -> np.ndarray:
        worker = self._worker
        assert worker.stdin and worker.stdout
        try:
            os.write(worker.stdin.fileno(), json.dumps([name, arguments]).encode() + b"\n")
            kind, shape = json.loads(worker.stdout.readline())
            return np.frombuffer(worker.stdout.read(np.dtype(kind).itemsize * np.prod(shape)), kind).reshape(
                shape
            )
        except (BrokenPipeError, ValueError) as error:
            if worker.wait() == MISSING:
                raise GmcError(f"{self._python} lacks habitat-sim: {GET_IT}") from error
            raise GmcError("habitat-sim has failed: HABITAT_SIM_LOG=verbose makes it say why") from error


def _stage(scene: Scene | Path, folder: Path) -> Path:
    """A file that names the scene's up axis: Habitat would take any bare .glb for z-up."""
    if isinstance(scene, Scene):
        save_glb(scene, glb := folder / "house.glb")
    else:
        (glb := folder / "scene.glb").symlink_to(scene.absolute())
    z_up = isinstance(scene, Path) and is_z_up(scene, read_meshes(scene, skip_materials=True))
    up, front = ([0, 0, 1], [0, 1, 0]) if z_up else ([0, 1, 0], [0, 0, -1])
    stage = folder / "scene.stage_config.json"
    stage.write_text(json.dumps({"render_asset": glb.name, "up": up, "front": front}))
    return stage
