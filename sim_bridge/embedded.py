"""The embedded back end: ray-casts a scene on the CPU, with no display or GL."""

from dataclasses import dataclass

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from sim_bridge.floor_plan import ROBOT_HEIGHT, STEP_HEIGHT, FloorPlan
from sim_bridge.scene import Scene, face_normals
from sim_bridge.texture_atlas import TextureAtlas

SKY = 205
UP = np.array([0, 0, 1], np.float32)
SUN = np.array([0.45, 0.25, 0.86])


@dataclass(frozen=True)
class Hits:
    directions: np.ndarray
    distance: np.ndarray  # in lengths of the direction; zero for a miss
    points: np.ndarray
    face: np.ndarray  # -1 for a miss
    u: np.ndarray  # barycentric
    v: np.ndarray
    on_floor: np.ndarray


def _paired(*rays: np.ndarray) -> list[np.ndarray]:
    """Origins and directions, as many of each."""
    count = max(len(np.atleast_2d(each)) for each in rays)
    floats = (np.asarray(each, np.float32) for each in rays)
    return [each if each.ndim == 2 else np.tile(each, (count, 1)) for each in floats]


class EmbeddedWorld:
    def __init__(self, scene: Scene) -> None:
        parts = scene.parts
        triangles = np.concatenate([part.triangles for part in parts]).astype(np.float32)
        self._embree = EmbreeScene(robust=True)
        self._mesh = TriangleMesh(self._embree, triangles)
        self._atlas = TextureAtlas([part.texture for part in parts])
        self._part = np.repeat(np.arange(len(parts)), [len(part.triangles) for part in parts])
        self._gloss = np.array([part.gloss for part in parts], np.float32)[self._part]
        self._normals, areas = face_normals(triangles)
        self._is_floor = (np.abs(triangles[..., 2]) < STEP_HEIGHT).all(axis=1)

        uvs = np.concatenate([part.uvs for part in parts]).astype(np.float32)
        uvs[:, 1:] -= uvs[:, :1]
        self._uvs = np.ascontiguousarray(uvs.reshape(-1, 6).T)
        uv_areas = np.abs(np.linalg.det(uvs[:, 1:])) / 2
        texels = np.array([part.texture[..., 0].size for part in parts])[self._part]
        self._texels_per_metre = np.sqrt(uv_areas * texels / areas).astype(np.float32)
        self._face_light = (0.72 + 0.28 * np.abs(self._normals @ SUN)).astype(np.float32)

        self.plan = FloorPlan.of_scene(triangles, lambda points: self._ranges(points, -UP))
        self._room_light, self._floor_light = self._bake_light(scene)
        self._camera: Camera | None = None
        self._camera_rays = np.zeros((0, 3), np.float32)

    def color(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        return self._image(self._trace(*self._rays(pose, camera)), camera)

    def labelled_color(self, pose: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """An image, and which of its pixels show floor with headroom for the robot."""
        hits = self._trace(*self._rays(pose, camera))
        floor = hits.on_floor.copy()
        floor[floor] = self._ranges(hits.points[floor] + STEP_HEIGHT * UP, UP) > ROBOT_HEIGHT - STEP_HEIGHT
        return self._image(hits, camera), floor.reshape(camera.height, camera.width)

    def depth(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        return self._ranges(*self._rays(pose, camera)).reshape(camera.height, camera.width)

    def scan(self, pose: np.ndarray, height: float, angles: np.ndarray) -> np.ndarray:
        bearings = pose[2] + angles
        directions = np.stack([np.cos(bearings), np.sin(bearings), np.zeros_like(bearings)], axis=1)
        return self._ranges(np.append(pose[:2], height), directions)

    def _rays(self, pose: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        if camera is not self._camera:
            rays = camera.rays(np.arange(camera.width), np.arange(camera.height)[:, None])
            self._camera, self._camera_rays = camera, rays.reshape(-1, 3).astype(np.float32)
        heading = se2.rotation_jacobian(pose[2])
        origin = heading @ camera.position + [pose[0], pose[1], 0]
        return origin, self._camera_rays @ heading.T.astype(np.float32)

    def _trace(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        origins, directions = _paired(origins, directions)
        found = self._embree.run(origins, directions, output=1)
        face = found["primID"].astype(np.intp)
        hit = face >= 0
        distance, u, v = (np.where(hit, found[name], np.float32(0)) for name in ("tfar", "u", "v"))
        points = origins + distance[:, None] * directions
        return Hits(directions, distance, points, face, u, v, hit & self._is_floor.take(face))

    def _ranges(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        found = self._embree.run(*_paired(origins, directions), output=1)
        return np.where(found["primID"] >= 0, found["tfar"], np.inf)

    def _bake_light(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """Brightness over the plan: in general, and on the floor, where furniture casts soft shadows."""
        points = np.insert(self.plan.centres[::4, ::4], 2, STEP_HEIGHT, axis=2)
        room = np.full(points.shape[:2], scene.ambient)
        floor = room.copy()
        for lamp in scene.lamps:
            glow = 2.0 / (1 + np.sum((lamp - points) ** 2, axis=2))
            room += glow
            towards = (lamp - points).reshape(-1, 3)
            floor += glow * (self._ranges(points.reshape(-1, 3), towards) > 1).reshape(glow.shape)
        size = self.plan.clearance.shape[::-1]
        room, floor = (cv2.GaussianBlur(cv2.resize(light, size), (0, 0), 2) for light in (room, floor))
        crevices = 1 - 0.2 * np.exp(-self.plan.clearance / 0.15)
        return room.astype(np.float32), (floor * crevices).astype(np.float32)

    def _shade(self, hits: Hits, pixel_angle: float) -> np.ndarray:
        face = hits.face
        u0, v0, u1, v1, u2, v2 = self._uvs.take(face, axis=1)
        facing = np.abs(np.einsum("ij,ij->i", self._normals.take(face, axis=0), hits.directions))
        footprint = hits.distance * self._texels_per_metre.take(face) * pixel_angle / np.sqrt(facing + 0.01)
        u, v = u0 + hits.u * u1 + hits.v * u2, v0 + hits.u * v1 + hits.v * v2
        color = self._atlas.sample(self._part.take(face), u, v, footprint)
        cells = np.ravel_multi_index(self.plan.cells(hits.points), self._room_light.shape)
        light = np.where(hits.on_floor, self._floor_light.take(cells), self._room_light.take(cells))
        shaded = color * (light * self._face_light.take(face))[:, None]
        shaded[face < 0] = SKY
        return shaded

    def _image(self, hits: Hits, camera: Camera) -> np.ndarray:
        pixel_angle = 1 / float(camera.matrix[0, 0])
        shape = (camera.height, camera.width, -1)
        image = self._shade(hits, pixel_angle).reshape(shape)
        gloss = self._gloss.take(hits.face) * hits.on_floor
        if gloss.any():
            gloss *= (1 - np.abs(hits.directions[:, 2]).clip(0, 1)) ** 2
            image += gloss.reshape(shape) * (self._reflection(hits, camera, pixel_angle) - image)
        return cv2.cvtColor(cv2.convertScaleAbs(image), cv2.COLOR_RGBA2RGB)

    def _reflection(self, hits: Hits, camera: Camera, pixel_angle: float) -> np.ndarray:
        """Traced at a third of the resolution, which also blurs it as a real floor does."""
        pixels = np.arange(len(hits.face)).reshape(camera.height, camera.width)[1::3, 1::3]
        directions = hits.directions[pixels.ravel()] * np.array([1, 1, -1], np.float32)
        mirrored = self._trace(hits.points[pixels.ravel()] + 1e-3 * UP, directions)
        image = self._shade(mirrored, 3 * pixel_angle).reshape(*pixels.shape, 4)
        return cv2.resize(image, (camera.width, camera.height))
