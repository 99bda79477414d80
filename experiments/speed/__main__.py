"""The tables in docs/speed.md: python -m experiments.speed --cache FOLDER [PART...]"""

import os
import shlex
from pathlib import Path

import click

from experiments.loopback import keep_on_loopback
from experiments.peers.__main__ import main as compare
from experiments.speed import commands, library
from experiments.speed.drives import Drive
from experiments.speed.library import Figure

SMALL, LARGE = 60, 600  # seconds of driving
PARTS = ("library", "commands", "nodes", "demo", "cuda")


def _print(*sizes: list[Figure]) -> None:
    for same in zip(*sizes, strict=True):
        cells = [f"{value:.{2 - (value > 1) - (value > 20)}f} {unit}" for _, value, unit in same]
        click.echo(f"| {' | '.join([same[0][0], *cells, ''][:3])} |")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--cache", type=Path, required=True, help="Keeps the bags, which take 5 GB.")
@click.option("--small", is_flag=True, help="Leaves out the large inputs.")
@click.option("--peers", metavar="ARGUMENTS", help="Also runs experiments.peers, with these.")
def main(parts: tuple[str, ...], cache: Path, small: bool, peers: str | None) -> None:
    cache = cache.absolute()
    cache.mkdir(parents=True, exist_ok=True)
    keep_on_loopback()
    os.environ.setdefault("ROS_DOMAIN_ID", "88")
    lengths, parts = (SMALL,) if small else (SMALL, LARGE), parts or PARTS[:-1]
    drives = {
        "raw RGB": [Drive("rgb", SMALL)],
        "JPEG": [Drive("rgb", length, jpeg=True) for length in lengths],
        "depth": [Drive("depth", SMALL, frame_rate=5)],
        "scan": [Drive("scan", length) for length in lengths],
    }
    click.echo(f"| | {SMALL} s of driving | {LARGE} s |\n| --- | --- | --- |")
    if "library" in parts:
        os.environ["OMP_NUM_THREADS"] = "1"
        _print(library.apart(library.papers_architecture))
        for name in ("JPEG", "depth", "scan"):
            _print(*(library.apart(library.mapping, drive.bag(cache)) for drive in drives[name]))
        _print(library.apart(library.simulator))
    os.environ.pop("OMP_NUM_THREADS", None)  # the rest is timed as users run it
    if "commands" in parts:
        _print(list(commands.others()))
        for name, sizes in drives.items():
            _print(*(list(commands.on_a_bag(name, one.bag(cache), name == "JPEG")) for one in sizes))
    if {"nodes", "demo"} & set(parts):
        from experiments.speed import nodes  # only these need ROS
    if "nodes" in parts:
        for drive in (Drive("rgb", SMALL, 30, 50, 15), Drive("rgb", SMALL, 30, 20, 15)):
            _print(list(nodes.live(drive, drive.bag(cache))))
    if "demo" in parts:
        _print(list(nodes.demo()))
    if "cuda" in parts:
        from experiments.speed import devices  # it loads PyTorch

        devices.compare(cache)
    if peers:
        compare(shlex.split(peers))


if __name__ == "__main__":
    main()
