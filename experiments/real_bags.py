"""Error per 25 m on a real bag, through the commands: python -m experiments.real_bags BAG REFERENCE.tum"""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from gmc_ros.geometry import se2
from gmc_ros.storage.maps import read_trajectory
from sim_bridge.scoring import error_per_distance


def score(trajectory: Path, reference: Path) -> float:
    stamps, poses = read_trajectory(reference)
    return error_per_distance(se2.interpolate(*read_trajectory(trajectory), stamps), poses)


def _gmc(*arguments: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(["gmc", *arguments], check=True)
    return time.perf_counter() - began


@click.command()
@click.argument("bag", type=Path)
@click.argument("reference", type=Path)
def main(bag: Path, reference: Path) -> None:
    with TemporaryDirectory() as scratch:
        raw, learned, corrected = (Path(scratch, name) for name in ("raw", "learned", "corrected"))
        _gmc("map", bag, "-o", raw)
        adapting = _gmc("adapt", bag, "-o", learned)
        mapping = _gmc("map", bag, "--calibration", learned, "-o", corrected)
        before, after = (score(folder / "odometry.tum", reference) for folder in (raw, corrected))
    click.echo(f"Error per 25 m: {before:.2f} m raw, {after:.2f} m corrected")
    click.echo(f"gmc adapt took {adapting:.1f} s, gmc map {mapping:.1f} s")


if __name__ == "__main__":
    main()
