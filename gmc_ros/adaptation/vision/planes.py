"""Floor or not, from motion alone: between two pictures the floor follows the ground plane's homography."""

import cv2
import numpy as np

from gmc_ros.adaptation.vision.clips import Clip
from gmc_ros.geometry import se2
from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.vision import HEIGHT, WIDTH

SIZE = (WIDTH // 2, HEIGHT // 2)
# Rival planes, as how many times nearer than the floor. Reflections lie beyond it.
NEARNESS = np.array([0.55, 1.0, 1.25, 1.55, 1.95, 2.5])
FLOOR = 1
BASELINES = (0.12, 0.55)  # metres
MAX_TURN = np.radians(15)
WINDOW = (7, 5)
LEAST_RESIDUAL = 0.01**2  # in shares of the brightness, squared
DECISIVE = 2.5  # times by which one plane must explain a patch better than its rivals
MIN_OBSTACLE_PIXELS = 12
GRID = 4  # pixels between those whose warp is computed


def motion_evidence(clip: Clip) -> np.ndarray:
    """For each pixel: 1 if it moved as floor, -1 if as something nearer, and 0 if it does not show which."""
    contrasts = [_contrast(image) for image in clip.images]
    cameras = [camera.resized(*SIZE) for camera in clip.cameras]
    evidence = np.zeros((len(contrasts), HEIGHT, WIDTH), np.int8)
    for index, (contrast, camera) in enumerate(zip(contrasts, cameras, strict=True)):
        # A picture from further back holds all that this one shows.
        steps = se2.between(clip.poses[index], clip.poses[:index])
        behind = (-steps[:, 0] > BASELINES[0]) & (np.hypot(steps[:, 0], steps[:, 1]) < BASELINES[1])
        if len(partners := np.flatnonzero(behind & (np.abs(steps[:, 2]) < MAX_TURN))[-3:]):
            residuals = [_residuals(contrast, camera, contrasts[j], cameras[j], steps[j]) for j in partners]
            verdicts = _verdicts(np.mean(residuals, axis=0))
            evidence[index] = cv2.resize(verdicts, (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST)
    return evidence


def _contrast(image: np.ndarray) -> np.ndarray:
    grey = cv2.resize(
        cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY), SIZE, None, 0, 0, cv2.INTER_AREA
    )
    return cv2.GaussianBlur(grey, (0, 0), 0.7) / (cv2.GaussianBlur(grey, (0, 0), 3) + 5)


def _residuals(
    image: np.ndarray, camera: Camera, other: np.ndarray, other_camera: Camera, step: np.ndarray
) -> np.ndarray:
    """For each plane, the squared differences that it leaves; NaN where the other picture has no say."""
    columns, rows = (GRID * (np.arange(-1, side // GRID + 1) + 0.5) - 0.5 for side in SIZE)
    rays = camera.rays(columns, rows[:, None])
    turn, shift = other_camera.seen_after(step, camera)
    inverse_depths = NEARNESS[:, None, None] * np.maximum(-rays[..., 2], 0) / camera.position[2]
    places = other_camera.pixels((rays @ turn.T + inverse_depths[..., None] * shift).reshape(-1, 3))
    residuals = []
    for coarse in places.astype(np.float32).reshape(*inverse_depths.shape, 2):
        fine = cv2.resize(coarse, None, fx=GRID, fy=GRID)[GRID:-GRID, GRID:-GRID]
        warped = cv2.remap(other, fine[..., 0], fine[..., 1], cv2.INTER_LINEAR, borderValue=np.nan)
        residuals.append((warped - image) ** 2)
    return np.array(residuals)


def _verdicts(residuals: np.ndarray) -> np.ndarray:
    # What some plane carries out of the other picture counts against none.
    costs = np.array([cv2.blur(one, WINDOW) for one in np.nan_to_num(residuals + 0 * residuals.sum(axis=0))])
    costs += LEAST_RESIDUAL
    raised, level = costs[FLOOR + 1 :].min(axis=0), costs[: FLOOR + 1].min(axis=0)
    floor, obstacle = (
        cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.int8)
        for mask in (DECISIVE * costs[FLOOR] < raised, DECISIVE * raised < level)
    )
    # A speck would hide all the floor behind it.
    _, blobs, stats, _ = cv2.connectedComponentsWithStats(obstacle.view(np.uint8))
    return floor - obstacle * (
        np.take(stats[:, cv2.CC_STAT_AREA], np.asarray(blobs, int)) >= MIN_OBSTACLE_PIXELS
    )
