"""report.html: one page with its pictures inside."""

from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmc_ros.adaptation.legs import find_legs
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import RESOLUTION, UNKNOWN
from gmc_ros.perception.overlay import keyframe_overlay
from gmc_ros.perception.sensing import compress
from gmc_ros.record import Keyframe
from gmc_ros.storage.maps import map_image
from gmc_ros.storage.run import Estimate, Run

BLUE, ORANGE = "#0072b2", "#d55e00"
SNAPSHOTS = 4


def render_report(summary: dict[str, Any], runs: list[Run]) -> str:
    templates = Environment(
        loader=PackageLoader("gmc_ros", "storage"), autoescape=True, undefined=StrictUndefined
    )
    pictures = [_pictures(run) for run in runs]
    return templates.get_template("report.html.j2").render(summary, pictures=pictures)


def _pictures(run: Run) -> dict[str, Any]:
    estimates = run.estimates.items()
    seen = np.concatenate([e.occupancy.centres(e.occupancy.cells != UNKNOWN) for _, e in estimates])
    legs = find_legs(run.after.keyframe_poses)
    keyframes = run.record.keyframes
    samples = keyframes[len(keyframes) // (2 * SNAPSHOTS) :: len(keyframes) // SNAPSHOTS + 1]
    return {
        "maps": {title: _map(estimate, seen) for title, estimate in estimates},
        "legs": {title: _legs(estimate, legs) for title, estimate in estimates} if legs else {},
        "snapshots": [_snapshot(keyframe) for keyframe in samples if keyframe.jpeg],
    }


def _map(estimate: Estimate, seen: np.ndarray) -> str:
    figure, axes = _plot()
    occupancy = estimate.occupancy
    (left, bottom), (rows, columns) = occupancy.origin, occupancy.cells.shape
    extent = (left, left + columns * RESOLUTION, bottom, bottom + rows * RESOLUTION)
    axes.imshow(map_image(occupancy), "gray", vmin=0, vmax=255, extent=extent)
    axes.plot(*estimate.path[:, :2].T, color=BLUE, linewidth=0.9, label="path")
    axes.plot(*estimate.path[0, :2], "o", color=ORANGE, label="start")
    low, high = seen.min(axis=0) - 0.3, seen.max(axis=0) + 0.3
    axes.set(facecolor="#cdcdcd", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return _embed(figure)


def _legs(estimate: Estimate, legs: tuple[slice, slice]) -> str:
    figure, axes = _plot()
    origin = estimate.keyframe_poses[legs[0].start]
    for leg, color, label in zip(legs, (BLUE, ORANGE), ("outward", "return"), strict=True):
        poses = se2.between(origin, estimate.keyframe_poses[leg])
        views = [estimate.calibration.view(keyframe) for keyframe in estimate.record.keyframes[leg]]
        points = np.concatenate(
            [se2.apply(p, view.far[view.hit]) for p, view in zip(poses, views, strict=True)]
        )
        axes.plot(*points.T, ".", color=color, markersize=1.2, markeredgewidth=0, alpha=0.6)
        axes.plot(*poses[:, :2].T, color=color, linewidth=1.2, label=label)
    return _embed(figure)


def _snapshot(keyframe: Keyframe) -> str:
    return _data_url("jpeg", compress(keyframe_overlay(keyframe)))


def _plot() -> tuple[Figure, Axes]:
    figure = Figure((5.6, 5.0), dpi=140)
    figure.subplots_adjust(0.15, 0.1, 0.98, 0.98)  # a layout engine would draw it twice
    return figure, figure.add_subplot(aspect="equal", xlabel="x (m)", ylabel="y (m)")


def _embed(figure: Figure) -> str:
    figure.axes[0].legend(loc="upper right")
    png = BytesIO()
    figure.savefig(png, format="png", metadata={"Software": None})
    return _data_url("png", png.getvalue())


def _data_url(kind: str, image: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(image).decode()}"
