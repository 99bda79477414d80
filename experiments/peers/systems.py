"""Each system: how to tell that it is installed, run it on a bag, and read its trajectory."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from experiments.peers.scans import Scans
from gmc_ros.errors import GmcError
from gmc_ros.storage.maps import write_trajectory

HERE = Path(__file__).resolve().parent
TRAJECTORY = "trajectory.tum"
NO_RETURN = 80.0  # metres


class Cost(NamedTuple):
    wall: float  # seconds
    cpu: float  # seconds
    memory: float  # MiB


def measure(folder: Path, *command: str | Path) -> Cost:
    """Of a whole process, run in `folder`."""
    stopwatch = [sys.executable, "-I", "-S", str(HERE / "stopwatch.py"), "cost.txt"]
    output = folder / "output.txt"
    with output.open("w") as log:
        done = subprocess.run(
            [*stopwatch, *command], cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    if done.returncode:
        # MRPT buries its message under a backtrace, whose lines start with a bracket.
        lines = [line for line in output.read_text(errors="replace").splitlines() if not line.startswith("[")]
        last_words = " ".join(lines[-5:])
        raise GmcError(f"{command[0]} ended with status {done.returncode}: {last_words}")
    return Cost(*np.loadtxt(folder / "cost.txt"))


class System(Protocol):
    def missing(self) -> str | None:
        """How to get it, unless it is installed."""

    def run(self, bag: Path, scans: Scans, folder: Path) -> Cost:
        """Leaves the base's trajectory in `folder`."""


class Ours:
    def missing(self) -> str | None:
        return None if shutil.which("gmc") else "run this through scripts/run"

    def run(self, bag: Path, scans: Scans, folder: Path) -> Cost:
        cost = measure(folder, "gmc", "map", bag.resolve(), "-o", "map")
        shutil.copy(folder / "map" / TRAJECTORY, folder)
        return cost


class IcpSlam:
    def missing(self) -> str | None:
        return None if shutil.which("icp-slam") else "apt install mrpt-apps"

    def run(self, bag: Path, scans: Scans, folder: Path) -> Cost:
        (folder / "scans.log").write_text(carmen_log(scans))
        measure(folder, "carmen2rawlog", "-q", "-w", "-z", "0", "-i", "scans.log", "-o", "scans.rawlog")
        cost = measure(folder, "icp-slam", HERE / "icp-slam.ini")
        # It logs a pose after each odometry reading, and another after each scan.
        poses = np.loadtxt(folder / "log" / "log_estimated_path.txt")[1::2, 1:]
        write_trajectory(folder / TRAJECTORY, scans.stamps, scans.base_path(np.arange(len(poses)), poses))
        return cost


def carmen_log(scans: Scans) -> str:
    start, step = scans.angles[0], scans.angles[1] - scans.angles[0]
    laser = f"0 {start} {np.ptp(scans.angles)} {step} {NO_RETURN} 0.01 0 {len(scans.angles)}"
    lines = []
    for index, (scan, odometry) in enumerate(zip(scans.ranges, scans.odometry, strict=True)):
        ranges = " ".join(f"{each:.3f}" for each in np.nan_to_num(scan, nan=NO_RETURN))
        pose = " ".join(f"{each:.6f}" for each in odometry)
        # MRPT 2.5 reads stamps in units of 1e-12 s, and icp-slam needs them to advance: these do, by 1 ms.
        stamp = index * 10**9
        lines.append(f"ROBOTLASER1 {laser} {ranges} 0 {pose} {pose} 0 0 0 0 0 {stamp} robot {stamp}\n")
    return "".join(lines)


@dataclass
class PythonPeer:
    python: str
    script: str
    module: str
    packages: str

    def missing(self) -> str | None:
        # -I keeps out our PYTHONPATH, whose packages may be built for another Python.
        if subprocess.run([self.python, "-I", "-c", f"import {self.module}"], capture_output=True).returncode:
            return f"pip install {self.packages} in a virtual environment, and give its python with --python"
        return None

    def run(self, bag: Path, scans: Scans, folder: Path) -> Cost:
        np.savez(folder / "scans.npz", ranges=scans.ranges, angles=scans.angles, odometry=scans.odometry)
        cost = measure(folder, self.python, "-I", HERE / self.script, "scans.npz", "poses.txt")
        rows = np.loadtxt(folder / "poses.txt", ndmin=2)
        path = scans.base_path(rows[:, 0].astype(int), rows[:, 1:])
        write_trajectory(folder / TRAJECTORY, scans.stamps, path)
        return cost


def systems(python: str) -> dict[str, System]:
    return {
        "icp-slam": IcpSlam(),
        "kiss-icp": PythonPeer(python, "kiss.py", "kiss_icp.kiss_icp", "kiss-icp==1.3.0"),
        "yag-slam": PythonPeer(
            python, "yag.py", "yag_slam.graph_slam", "yag-slam==0.3.0 opencv-python-headless"
        ),
        "gmc": Ours(),
    }
