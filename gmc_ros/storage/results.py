"""The files in an output folder."""

import json
from pathlib import Path

import numpy as np

from gmc_ros.adaptation.explain import explain
from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import FREE, RESOLUTION
from gmc_ros.storage.formats import Identity
from gmc_ros.storage.maps import write_map, write_trajectory
from gmc_ros.storage.run import Run
from gmc_ros.storage.surveys import PLACES, write_survey

MAP_FILES = ["map.yaml", "map.pgm", PLACES, "trajectory.tum", "odometry.tum"]
REPORT_FILES = ["summary.json", "report.html"]


def write_map_files(folder: Path, run: Run, sensor: str) -> None:
    stamps, path = np.array(run.record.stamps), run.after.path
    assert run.after.survey
    write_survey(folder, run.after.survey, sensor)
    write_map(folder, run.after.occupancy)
    write_trajectory(folder / "trajectory.tum", stamps, path)
    write_trajectory(
        folder / "odometry.tum", stamps, se2.compose(run.record.odometry[0], run.calibration.path(run.record))
    )


def write_report_files(folder: Path, runs: list[Run], identity: Identity, verdict: str) -> None:
    from gmc_ros.storage.report import render_report  # Matplotlib would hold up the mapper's start

    calibration = runs[0].calibration
    summary = {
        "sensor": identity.sensor,
        "base_frame": identity.base_frame,
        "method": calibration.head.method,
        "verdict": verdict,
        "learned": explain(calibration),
        "calibration": {
            "head": calibration.head.weight.tolist(),
            "tilt_rad": calibration.tilt,
            "time_offset_s": calibration.time_offset,
            "yaw_rad": calibration.yaw,
            "standard_deviations": np.sqrt(np.diag(calibration.covariance)).tolist(),
        },
        "runs": [_describe(run) for run in runs],
    }
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    (folder / "report.html").write_text(render_report(summary, runs), encoding="utf-8")


def _describe(run: Run) -> dict[str, object]:
    return {
        "name": run.name,
        "duration_s": round(run.record.stamps[-1] - run.record.stamps[0], 1),
        "distance_m": round(float(np.abs(run.record.twists()[:, 0]).sum()), 1),
        "keyframes": len(run.record.keyframes),
        "free_area_m2": round(float(np.sum(run.after.occupancy.cells == FREE)) * RESOLUTION**2, 1),
        "loop_closures": run.closures,
        "ended_lost": run.ended_lost,
        "faults": len(run.record.faults),
        "dropped_messages": dict(run.dropped),
    }
