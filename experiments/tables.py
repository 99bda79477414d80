"""The tables in docs/results.md: python -m experiments.tables TABLE... --cache FOLDER --scene GLB

Everything is seeded and cached, so a run that was stopped resumes. After changing a method, delete
fits/ and scores/ in the cache; after changing perception or the simulator, drives/ too.
"""

from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy import stats
from tqdm import tqdm

from experiments import driving, trust
from experiments.datasets import CLEAN, CONSTANT, DRIFT, ONE_HOUSE, SPOILT, STOCHASTIC, Datasets, Wheels
from experiments.evaluation import Row, Training, score
from gmc_ros.adaptation.paper import Recipe

NONE = Row("No adaptation", Training("none"))
SUPERVISED = Row("Ground-truth supervision", Training("supervised", 40))
RANDOMIZED = Row("Domain randomization", Training("randomized", 40))
CLASSICAL = Row("Least squares on matched steps", Training("least squares", 5), robots=8)
PAPER = Row("`paper`", Training("paper", 160))
HEAD = Row("`fast`, head alone", Training("fast", 5), robots=8)
OURS = replace(HEAD, label="`fast`, live", live=True)
OTHER_ROBOT = Wheels(-1.0, bias=(0.03, 0, 0, 0, 0, 0, 0.01, -0.01, -0.025))
ACTUATION_TRIPS, ACTUATION_WALKS = 60, 24


def vary(row: Row, note: str = "", **training: object) -> Row:
    label = f"{note}: {row.label}" if note else row.label
    return replace(row, label=label, training=replace(row.training, **training))  # type: ignore[arg-type]


def _actuation_rows() -> list[Row]:
    rows = [NONE, SUPERVISED, vary(PAPER, trips=ACTUATION_TRIPS), replace(OURS, robots=4)]
    return [
        replace(vary(row, setting.name, setting=setting), walks=ACTUATION_WALKS)
        for setting in (CONSTANT, STOCHASTIC, DRIFT)
        for row in rows
    ]


TABLES = {
    "main": [
        *(NONE, RANDOMIZED, SUPERVISED, CLASSICAL, PAPER, HEAD, OURS),
        *(vary(row, "Camera faults", setting=SPOILT) for row in (NONE, HEAD, OURS)),
    ],
    "other-robot": [
        vary(row, wheels=OTHER_ROBOT) for row in (NONE, replace(HEAD, robots=4), replace(OURS, robots=4))
    ],
    "severity": [
        vary(row, f"k = {k}", wheels=Wheels(float(k)))
        for k in (0, 3, 5)
        for row in (NONE, SUPERVISED, PAPER, replace(OURS, robots=4))
    ],
    "actuation": _actuation_rows(),
    "trips": [
        *(vary(PAPER, trips=count) for count in (5, 20, 40, 160)),
        *(vary(OURS, trips=count) for count in (1, 2, 5)),
    ],
    "one-house": [
        vary(row, setting=ONE_HOUSE) for row in (NONE, replace(HEAD, robots=4), replace(OURS, robots=4))
    ],
    "test-time": [
        vary(row, setting=ONE_HOUSE)
        for row in (NONE, vary(SUPERVISED, trips=20), vary(PAPER, trips=20), replace(OURS, robots=4))
    ],
    "ablations": [
        vary(PAPER, trips=40),
        vary(PAPER, "No crops", trips=40, recipe=Recipe(crops=False)),
        vary(PAPER, "Last step only", trips=40, recipe=Recipe(every_step=False)),
        vary(PAPER, "BCE", trips=40, recipe=Recipe(bce=True)),
    ],
    "lengths": [replace(row, walks=10, steps=600) for row in (NONE, PAPER, HEAD, OURS)],
}


def _interval(values: np.ndarray) -> np.ndarray:
    """Half the width of the mean's 95 % confidence interval."""
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def cell(values: np.ndarray, digits: int) -> str:
    return f"{values.mean():.{digits}f} ± {_interval(values):.{digits}f}"


def _lines(rows: list[Row], scores: list[dict]) -> list[list[str]]:
    if rows[0].steps > 100:
        lengths = (50, 100, 200, 400, 600)
        return [["Method", *(f"{n} steps (m / °)" for n in lengths)]] + [
            [
                row.label,
                *("{:.3f} / {:.2f}".format(*np.mean(one["errors"], axis=0)[n // 50 - 1]) for n in lengths),
            ]
            for row, one in zip(rows, scores, strict=True)
        ]
    lines = [["Method", "Trips", "Position (m)", "Heading (°)", "Map MSE", "Fit (s)"]]
    for row, one in zip(rows, scores, strict=True):
        position, heading = np.array(one["errors"])[:, -1].T
        cells = [cell(position, 4), cell(heading, 2), cell(np.array(one["map"]), 3)]
        lines.append([row.label, str(row.training.trips), *cells, f"{np.mean(one['seconds']):.1f}"])
    return lines


def _plot(rows: list[Row], scores: list[dict], path: Path) -> None:
    figure = Figure((10, 1.5 + 0.3 * max(len(rows), 7)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=rows[0].steps == 100)
    for part, (axes, title) in enumerate(zip(panels, ("Position (m)", "Heading (°)"), strict=True)):
        axes.set_title(title)
        for place, (row, one) in enumerate(zip(rows, scores, strict=True)):
            errors, label = np.array(one["errors"])[..., part], row.label.replace("`", "")
            if row.steps > 100:
                axes.errorbar(
                    range(50, row.steps + 1, 50), errors.mean(axis=0), _interval(errors), label=label
                )
                axes.set(xlabel="steps", yscale="log")
                axes.legend()
            else:
                name = f"{label} ({row.training.trips} trips)"
                axes.errorbar(
                    errors[:, -1].mean(), name, xerr=_interval(errors[:, -1]), fmt="o", color="#0072b2"
                )
                axes.set(xscale="log", ylim=(place + 0.5, -0.5))
        logarithmic = axes.yaxis if rows[0].steps > 100 else axes.xaxis
        logarithmic.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    figure.savefig(path)


def print_table(lines: list[list[str]], path: Path) -> None:
    text = "".join(f"| {' | '.join(line)} |\n" for line in [lines[0], ["---"] * len(lines[0]), *lines[1:]])
    path.write_text(text, encoding="utf-8")
    click.echo(f"{path.stem}\n{text}")


def one_core() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice([*TABLES, "trust", "driving"]))
@click.option("--cache", type=Path, required=True, help="Keeps the drives, fits, scores, tables and plots.")
@click.option(
    "--scene",
    type=click.Path(exists=True, path_type=Path),
    help="A .glb for one house in eight, or a folder of them, such as Gibson's, for all.",
)
@click.option(
    "--simulator", type=click.Choice(["embedded", "habitat"]), default="embedded", show_default=True
)
@click.option("--workers", default=2, show_default=True, help="Processes, each on one core.")
def main(names: tuple[str, ...], cache: Path, scene: Path | None, simulator: str, workers: int) -> None:
    # Drives are kept by name, so those of another simulator or data set go apart.
    if simulator != "embedded" or (scene and scene.is_dir()):
        cache /= f"{simulator}-{scene.stem if scene else 'generated'}"
    data = Datasets(cache, scene, simulator)
    with get_context("spawn").Pool(workers, one_core) as pool:
        for name in names:
            if name == "trust":
                runs = pool.imap(partial(trust.run, data), trust.SEEDS)
                lines = trust.table(list(tqdm(runs, name, len(trust.SEEDS), disable=None)))
            elif name == "driving":
                logbooks = pool.imap(partial(data.logbook, CLEAN), driving.HOUSES)
                lines = driving.table(
                    np.concatenate(list(tqdm(logbooks, name, len(driving.HOUSES), disable=None)))
                )
            else:
                rows = TABLES[name]
                scores = list(tqdm(pool.imap(partial(score, data), rows), name, len(rows), disable=None))
                lines = _lines(rows, scores)
                _plot(rows, scores, cache / f"{name}.png")
            print_table(lines, cache / f"{name}.md")


if __name__ == "__main__":
    main()
