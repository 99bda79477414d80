"""Scenes as .glb files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from gmc_ros.errors import GmcError
from sim_bridge.scene import Part, Scene, face_normals

Z_UP_FROM_GLTF = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
HIGHEST_STOREY = 4.0


def load_glb(path: Path) -> Scene:
    meshes = read_meshes(path)
    parts = parts_of(meshes, np.eye(3) if is_z_up(path, meshes) else Z_UP_FROM_GLTF)
    floor = np.array([0, 0, _floor_height(np.concatenate([part.triangles for part in parts]))])
    return Scene([replace(part, triangles=part.triangles - floor) for part in parts])


def save_glb(scene: Scene, path: Path) -> None:
    """Without its lamps and gloss."""
    meshes = []
    for part in scene.parts:
        corners = part.triangles.reshape(-1, 3) @ Z_UP_FROM_GLTF
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(part.texture))
        paint = trimesh.visual.TextureVisuals(part.uvs.reshape(-1, 2) * [1, -1], material)
        faces = np.arange(len(corners)).reshape(-1, 3)
        meshes.append(trimesh.Trimesh(corners, faces, visual=paint, process=False))
    trimesh.Scene(meshes).export(path)


def read_meshes(path: Path, skip_materials: bool = False) -> list[trimesh.Trimesh]:
    if not path.is_file():
        raise GmcError(f"scene {path} does not exist: give the path of a .glb file")
    try:
        loaded = trimesh.load_scene(path, file_type="glb", skip_materials=skip_materials)
    except (ValueError, KeyError, IndexError) as error:
        raise GmcError(f"scene {path} is not a readable .glb file ({error}): export it again") from error
    meshes = [mesh for mesh in loaded.dump() if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)]
    if not meshes:
        raise GmcError(f"scene {path} has no triangles: export it as a mesh")
    return meshes


def is_z_up(path: Path, meshes: list[trimesh.Trimesh]) -> bool:
    """Against glTF, Gibson and Matterport are, which come with a navmesh; and so is a house on its end."""
    _, y, z = np.ptp(np.concatenate([mesh.bounds for mesh in meshes]), axis=0)
    return path.with_suffix(".navmesh").exists() or bool(y > max(1.5 * z, HIGHEST_STOREY))


def parts_of(meshes: list[trimesh.Trimesh], upright: np.ndarray = Z_UP_FROM_GLTF) -> list[Part]:
    return [Part(np.asarray(mesh.triangles) @ upright.T, *_paint(mesh)) for mesh in meshes]


def _floor_height(triangles: np.ndarray) -> float:
    """The lowest large surface that faces up."""
    normals, areas = face_normals(triangles)
    areas = areas * (normals[:, 2] > 0.95)
    heights = triangles[:, :, 2].mean(axis=1)
    _, level = np.unique(np.round(heights / 0.02), return_inverse=True)
    level_areas = np.bincount(level, areas)
    lowest = level == np.argmax(level_areas >= 0.3 * level_areas.max())
    return float(np.average(heights[lowest], weights=areas[lowest] + 1e-12))


def _paint(mesh: trimesh.Trimesh) -> tuple[np.ndarray, np.ndarray]:
    """A mesh's texture coordinates and texture. Plain colours become a palette of single texels."""
    visual = mesh.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        image, factor = visual.material.baseColorTexture, visual.material.baseColorFactor
        tint = np.full(3, 255) if factor is None else factor[:3]
        if image is not None and visual.uv is not None:
            texture = np.asarray(image.convert("RGB")) * (tint / 255)
            return np.asarray(visual.uv)[mesh.faces] * [1, -1], texture.astype(np.uint8)
        colors = np.tile(tint, (len(mesh.faces), 1))
    else:
        assert isinstance(visual, trimesh.visual.ColorVisuals)
        colors = np.asarray(visual.face_colors)[:, :3]
    palette, entry = np.unique(colors, axis=0, return_inverse=True)
    uvs = np.full((len(colors), 3, 2), 0.5)
    uvs[:, :, 0] = (entry.reshape(-1, 1) + 0.5) / len(palette)
    return uvs, palette[None].astype(np.uint8)
