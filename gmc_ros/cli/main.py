"""The command line. The work is imported only when a command runs, so that --help answers at once."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gmc_ros.errors import GmcError

Command = Callable[..., None]
output_option = click.option(
    "-o", "--output", type=Path, metavar="DIR", required=True, help="The results' folder."
)


def _number(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("it is not a number")
    return value


def choice_option(name: str, *choices: str, text: str) -> Callable[[Command], Command]:
    return click.option(name, type=click.Choice(choices), default=choices[0], show_default=True, help=text)


def camera_options(required: bool) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name, low, high, text in (
            ("--fov", 10, 160, "Its horizontal field of view, in degrees"),
            ("--tilt", -45, 90, "Its tilt in degrees, positive downwards"),
            ("--height", 0.03, 3, "The camera's height above the floor, in metres"),
        ):
            text += "." if required else ", in place of the bag's."
            kind = click.FloatRange(low, high)
            command = click.option(name, type=kind, required=required, callback=_number, help=text)(command)
        return command

    return decorate


def bag_options(command: Command) -> Command:
    for option in (
        click.option(
            "--robot", metavar="NAME|FILE", help="A preset or a settings file, for its camera part."
        ),
        camera_options(required=False),
        click.option("--odometry", metavar="TOPIC", help="The odometry topic, if there are several."),
        click.option("--topic", metavar="TOPIC", help="The sensor's topic, if there are several."),
        click.option(
            "--sensor",
            type=click.Choice(["rgb", "depth", "scan"]),
            help="What to map with. Default: the first of these that the bag has.",
        ),
        output_option,
    ):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gmc_ros")
def gmc() -> None:
    """Calibrates a robot's odometry and maps its surroundings, from ROS 1 and ROS 2 bags."""


@gmc.command("adapt")
@click.argument("bags", nargs=-1, required=True, type=Path, metavar="BAG...")
@bag_options
@choice_option("--method", "fast", "paper", "moda", text="Ours, or one of the two papers' methods.")
@choice_option("--device", "auto", "cpu", "cuda", text="Where networks are trained.")
def adapt_command(**arguments: Any) -> None:
    """Learn a calibration from recordings of one robot, round trips or not."""
    from gmc_ros.cli.commands import adapt_bags, bag_choice

    adapt_bags(**bag_choice(**arguments))


@gmc.command("map")
@click.argument("bag", type=Path)
@click.option("--calibration", type=Path, metavar="DIR", help="A folder from gmc adapt or from a launch.")
@click.option("--map", "saved", type=Path, metavar="DIR", help="A saved map to go on from.")
@click.option("--localize", is_flag=True, help="Only find the path in that map, and leave it as it is.")
@bag_options
def map_command(**arguments: Any) -> None:
    """Make a map for Nav2, and a trajectory, from a recording."""
    from gmc_ros.cli.commands import bag_choice, map_bag

    map_bag(**bag_choice(**arguments))


@gmc.command("preview")
@click.argument("images", nargs=-1, required=True, type=Path, metavar="IMAGE...")
@camera_options(required=True)
@click.option("--calibration", type=Path, metavar="DIR", help="To see with its adapted vision.")
@output_option
def preview_command(**arguments: Any) -> None:
    """Show what the mapper takes for floor in pictures from a camera."""
    from gmc_ros.cli.preview import preview

    preview(**arguments)


@gmc.command("doctor")
@click.option(
    "--robot", default="template", metavar="NAME|FILE", help="A preset, or a robot's settings file."
)
@choice_option("--sensor", "rgb", "depth", "scan", text="The one that will map.")
@click.option("--seconds", type=click.FloatRange(1, 600), default=6, show_default=True, help="To listen for.")
def doctor_command(robot: str, sensor: str, seconds: float) -> None:
    """Check a live robot's topics, QoS, TF, clocks and camera, without moving it."""
    try:
        from gmc_ros.nodes.doctor import examine
    except ImportError as error:
        raise GmcError(f"{sys.executable} lacks {error.name}: source your ROS 2 first") from error

    findings = examine(robot, sensor, seconds)
    for is_problem, text in findings:
        click.echo(f"{click.style('FIX', fg='red') if is_problem else click.style('ok ', fg='green')} {text}")
    sys.exit(any(is_problem for is_problem, _ in findings))


def main() -> None:
    try:
        gmc()
    except GmcError as error:
        sys.exit(f"error: {error}")
