"""The table in docs/peers.md: python -m experiments.peers BAG REFERENCE.tum [BAG REFERENCE.tum ...]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from evo.core import metrics
from evo.core.trajectory import PoseTrajectory3D
from evo.tools.file_interface import read_tum_trajectory_file
from matplotlib.figure import Figure

from experiments.peers.scans import read_scans
from experiments.peers.systems import TRAJECTORY, System, systems
from gmc_ros.errors import GmcError
from gmc_ros.geometry import se2
from gmc_ros.storage.maps import read_trajectory, write_trajectory

HEADINGS = ["Bag", "System", "RMSE (m)", "Wall (s)", "CPU (s)", "Peak memory (MiB)"]
SLACK = 1.0  # seconds by which a trajectory may fall short of the reference's ends


def score(folder: Path, reference: Path) -> float:
    """Position RMSE at every stamp of the reference, after a rigid alignment. Leaves a plot in `folder`."""
    truth = read_tum_trajectory_file(reference)
    stamps, poses = read_trajectory(folder / TRAJECTORY)
    if stamps[0] > truth.timestamps[0] + SLACK or stamps[-1] < truth.timestamps[-1] - SLACK:
        raise GmcError(f"its trajectory does not span the stamps of {reference}")
    sampled = folder / "sampled.tum"
    write_trajectory(sampled, truth.timestamps, se2.interpolate(stamps, poses, truth.timestamps))
    estimate = read_tum_trajectory_file(sampled)
    estimate.align(truth, correct_scale=False)
    _plot(truth, estimate, folder / "trajectory.png")
    error = metrics.APE(metrics.PoseRelation.translation_part)
    error.process_data((truth, estimate))
    return error.get_statistic(metrics.StatisticsType.rmse)


def _plot(truth: PoseTrajectory3D, estimate: PoseTrajectory3D, path: Path) -> None:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.plot(*truth.positions_xyz.T[:2], color="0.6", label="reference")
    axes.plot(*estimate.positions_xyz.T[:2], color="#0072b2", linewidth=1, label=path.parent.name)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.legend()
    figure.savefig(path)


def _print_row(*cells: str) -> None:
    click.echo(f"| {' | '.join(cells)} |")


def _compare(bag: Path, reference: Path, chosen: dict[str, System], output: Path) -> bool:
    """Prints a row for each system, and returns whether they all ran."""
    scans, complete = read_scans(bag), True
    for name, system in chosen.items():
        folder = output / bag.name / name
        folder.mkdir(parents=True, exist_ok=True)
        try:
            wall, cpu, memory = system.run(bag, scans, folder)
            cells = [f"{score(folder, reference):.3f}", f"{wall:.1f}", f"{cpu:.1f}", f"{memory:.0f}"]
        except GmcError as error:
            click.echo(f"{name} failed on {bag.name}: {error}", err=True)
            cells, complete = ["failed", "", "", ""], False
        _print_row(bag.name, name, *cells)
    return complete


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="BAG REFERENCE..."
)
@click.option("--only", multiple=True, type=click.Choice(list(systems(""))), help="May be repeated.")
@click.option(
    "--python",
    default=sys.executable,
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="The interpreter that has kiss-icp and yag-slam; by default, this one.",
)
@click.option(
    "--output", "-o", type=Path, help="A new folder that keeps each run's trajectory, plot and log."
)
def main(paths: tuple[Path, ...], only: tuple[str, ...], python: Path, output: Path | None) -> None:
    """Runs gmc map and its peers on laser bags, and prints their error, time and memory."""
    if len(paths) % 2:
        raise click.UsageError("give a reference trajectory after each bag")
    if output and output.exists():
        raise click.UsageError(f"{output} already exists: choose another output folder, or remove it")
    chosen = {}
    # Not resolved: a virtual environment's python is a link to the system's.
    for name, system in systems(str(python.absolute())).items():
        if only and name not in only:
            continue
        if advice := system.missing():
            click.echo(f"Skipping {name}, which is not installed: {advice}", err=True)
        else:
            chosen[name] = system
    _print_row(*HEADINGS)
    _print_row(*["---"] * len(HEADINGS))
    with TemporaryDirectory() as scratch:
        try:
            pairs = zip(paths[::2], paths[1::2], strict=True)
            complete = [_compare(*pair, chosen, output or Path(scratch)) for pair in pairs]
        except GmcError as error:
            raise click.ClickException(str(error)) from error
    sys.exit(not all(complete))


if __name__ == "__main__":
    main()
