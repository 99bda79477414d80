"""A LoCoBot in a world: velocities in; odometry and sensor frames out."""

from pathlib import Path

import numpy as np

from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera, camera_mount
from sim_bridge.corruptions import CameraFaults, Spoiler
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.houses import make_house
from sim_bridge.noise import Actuation, Bias, WheelNoise
from sim_bridge.world import World

TICK = 0.05  # seconds between odometry messages
START_TIME = 1000.0  # ROS reads a stamp of zero as "not set"
# A RealSense D435 in its smallest colour mode, tilted as the LoCoBot's own mapping launch file does.
LOCOBOT_CAMERA = Camera.from_fov(320, 180, np.radians(69), camera_mount(0.55, np.radians(15), ahead=0.09))
TURTLEBOT4_CAMERA = Camera.from_fov(250, 250, np.radians(38), camera_mount(0.24, 0, ahead=-0.06))
LASER_HEIGHT = 0.3
LASER_ANGLES = np.radians(np.arange(-180, 180))
LASER_RANGE = 12.0


def open_world(scene: str) -> EmbeddedWorld:
    """`scene` is the seed of a generated house, or the path of a .glb file."""
    if scene.isdecimal():
        return EmbeddedWorld(make_house(int(scene)))
    from sim_bridge.glb import load_glb  # trimesh would hold up the first map

    return EmbeddedWorld(load_glb(Path(scene).expanduser()))


def open_in(simulator: str, scene: str) -> World:
    if simulator == "embedded":
        return open_world(scene)
    if simulator == "habitat":
        from sim_bridge.habitat import HabitatWorld  # it needs trimesh too

        return HabitatWorld(make_house(int(scene)) if scene.isdecimal() else Path(scene).expanduser())
    raise GmcError(f"simulator is '{simulator}': choose embedded or habitat")


class Robot:
    def __init__(
        self,
        world: World,
        seed: int = 0,
        severity: float = 1.0,
        bias: Bias | None = None,
        camera: Camera = LOCOBOT_CAMERA,
        faults: CameraFaults | None = None,
        actuation: Actuation | None = None,
        slips: bool = False,
    ) -> None:
        """`camera` is what the robot reports. With `slips`, its wheels spin on against an obstacle."""
        rng, faults = np.random.default_rng(seed), faults or CameraFaults()
        self.world, self.camera = world, camera
        self.true_pose = world.plan.random_pose(rng)
        self.odometry = np.zeros(3)
        self.velocity = np.zeros(3)  # as odometry reports it
        self.ticks, self.ticks_per_frame = 0, 4
        self.collisions = 0  # ticks spent pushing against something
        self._noise = WheelNoise(rng, severity, bias, actuation)
        self._slips = slips
        self._true_camera = camera.tilted(faults.tilt).turned(faults.yaw)
        self._spoiler = Spoiler(faults, np.random.default_rng([seed, 1]))

    @property
    def time(self) -> float:
        return START_TIME + self.ticks * TICK

    @property
    def has_frame(self) -> bool:
        return self.ticks % self.ticks_per_frame == 0

    def tick(self, speed: float, turn_speed: float) -> None:
        true, reported = self._noise.move(speed * TICK, turn_speed * TICK)
        reached = se2.compose(self.true_pose, se2.exp(true))
        if not self.world.plan.fits(reached):
            # A round body can still turn.
            if not self._slips:
                reported[:2] -= true[:2]
            true[:2] = 0
            reached = se2.compose(self.true_pose, se2.exp(true))
            self.collisions += 1
        self.true_pose = reached
        self.odometry = se2.compose(self.odometry, se2.exp(reported))
        self.velocity = reported / TICK
        self.ticks += 1

    def color(self) -> np.ndarray:
        image = self.world.color(self.true_pose, self._true_camera)
        return self._spoiler.spoil(image, self.velocity[2] * self.camera.matrix[0, 0])

    def depth(self) -> np.ndarray:
        return self.world.depth(self.true_pose, self._true_camera)

    def scan(self) -> np.ndarray:
        ranges = self.world.scan(self.true_pose, LASER_HEIGHT, LASER_ANGLES)
        return np.where(ranges < LASER_RANGE, ranges, np.inf)
