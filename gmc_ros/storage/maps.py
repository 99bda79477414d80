"""Maps as Nav2's map server reads them, and trajectories as evo does."""

from pathlib import Path

import cv2
import numpy as np
import yaml

from gmc_ros.mapping.grid import FREE, OCCUPIED, RESOLUTION, Occupancy


def map_image(occupancy: Occupancy) -> np.ndarray:
    """Grey levels, with the highest y in the top row."""
    cells = occupancy.cells[::-1]
    return np.select([cells == OCCUPIED, cells == FREE], [0, 254], 205).astype(np.uint8)


def write_map(folder: Path, occupancy: Occupancy) -> None:
    (folder / "map.pgm").write_bytes(cv2.imencode(".pgm", map_image(occupancy))[1].tobytes())
    description = {
        "image": "map.pgm",
        "mode": "trinary",
        "resolution": RESOLUTION,
        "origin": [*np.round(occupancy.origin, 6).tolist(), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,  # with the usual 0.25, unknown cells would load as free
    }
    (folder / "map.yaml").write_text(yaml.safe_dump(description, sort_keys=False, default_flow_style=None))


def write_trajectory(path: Path, stamps: np.ndarray, poses: np.ndarray) -> None:
    half_yaw, zeros = poses[:, 2] / 2, np.zeros((len(poses), 3))
    rows = np.column_stack([stamps, poses[:, :2], zeros, np.sin(half_yaw), np.cos(half_yaw)])
    np.savetxt(path, rows, ["%.6f"] * 6 + ["%.9f"] * 2)


def read_trajectory(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Stamps and planar poses."""
    rows = np.loadtxt(path, ndmin=2)
    return rows[:, 0], np.column_stack([rows[:, 1:3], np.unwrap(2 * np.arctan2(rows[:, 6], rows[:, 7]))])
