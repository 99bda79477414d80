"""The score node: the only reader of true poses. It ends the demo once the mapper has saved its results."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from std_msgs.msg import String

from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.nodes.base import BaseNode, QuickExecutor, latched
from gmc_ros.nodes.conversions import Progress
from gmc_ros.settings import Topics
from gmc_ros.storage.files import staged
from gmc_ros.storage.maps import read_trajectory, write_trajectory
from gmc_ros.storage.messages import Message, planar_pose, stamp_of
from sim_bridge.scoring import TRUTH, median_error


class Score(BaseNode):
    node_name, executor_type = "score", QuickExecutor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._truth: list[np.ndarray] = []
        self._odometry: list[np.ndarray] = []
        self._progress = Progress("idle")
        self.create_subscription(PoseStamped, TRUTH, self._on_truth, 1000)
        self.create_subscription(Odometry, Topics().odometry, self._on_odometry, 1000)
        self.create_subscription(DiagnosticArray, "round_trip/progress", self._on_progress, latched(100))
        self.create_subscription(String, "results", self._on_results, latched())

    def _on_truth(self, message: PoseStamped) -> None:
        _keep(self._truth, message, message.pose)

    def _on_odometry(self, message: Odometry) -> None:
        _keep(self._odometry, message, message.pose.pose)

    def _on_progress(self, message: DiagnosticArray) -> None:
        self._progress, _ = Progress.of(message)

    def _on_results(self, message: String) -> None:
        # Results that the user saves in mid-run, or that follow a cancel, leave the simulation running.
        if self._progress.phase not in ("finished", "stopped") or self._progress.reason == "cancelled":
            return
        folder = Path(message.data)
        stamps, estimate = read_trajectory(folder / "trajectory.tum")
        # On a busy machine the robot may set off before this node listens.
        heard = stamps >= max(self._truth[0][0], self._odometry[0][0])
        stamps, estimate = stamps[heard], estimate[heard]
        truth, odometry = _sample(self._truth, stamps), _sample(self._odometry, stamps)
        errors = {"before": median_error(odometry, truth), "after": median_error(estimate, truth)}
        with staged(folder) as scratch:
            write_trajectory(scratch / "truth.tum", stamps, truth)
            score = {name: {"position_m": m, "heading_deg": deg} for name, (m, deg) in errors.items()}
            (scratch / "score.json").write_text(json.dumps(score, indent=2) + "\n")
        trips = f", over {self._progress.completed} trip(s)" if self._progress.trips else ""
        print(f"Median error against the simulator's truth{trips}:")
        for name, (metres, degrees) in errors.items():
            print(f"  {name:6} {metres:.3f} m  {degrees:.2f}°")
        print(f"Open {folder / 'report.html'}", flush=True)
        if self._progress.reason:
            raise GmcError(f"the driving ended early: {self._progress.reason}")
        self.finished.set()


def _keep(track: list[np.ndarray], message: Message, pose: Message) -> None:
    if (planar := planar_pose(pose)) is not None:
        track.append(np.append(stamp_of(message), planar))


def _sample(track: list[np.ndarray], stamps: np.ndarray) -> np.ndarray:
    rows = np.array(track)
    rows[:, 3] = np.unwrap(rows[:, 3])
    return se2.interpolate(rows[:, 0], rows[:, 1:], stamps)
