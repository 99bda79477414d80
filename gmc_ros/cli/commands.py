"""What gmc adapt and gmc map do."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from gmc_ros.adaptation.explain import explain
from gmc_ros.adaptation.methods import method_named
from gmc_ros.device import require_device
from gmc_ros.errors import GmcError
from gmc_ros.localization.calibration import Calibration
from gmc_ros.pipeline import Pipeline
from gmc_ros.places.atlas import Atlas
from gmc_ros.storage.bags import Bag, open_bag
from gmc_ros.storage.calibrations import CALIBRATION, load_calibration, write_calibration
from gmc_ros.storage.files import require_room, staged
from gmc_ros.storage.formats import Identity, Learned
from gmc_ros.storage.results import MAP_FILES, REPORT_FILES, write_map_files, write_report_files
from gmc_ros.storage.robots import load_settings
from gmc_ros.storage.run import Run
from gmc_ros.storage.surveys import load_survey


def adapt_bags(bags: tuple[Path, ...], output: Path, method: str, device: str, **choice: Any) -> None:
    require_room(output, [CALIBRATION, *REPORT_FILES])
    require_device(device)
    # A bag named twice would be its own held-out data.
    paths = list({path.resolve(): path for path in bags}.values())
    identity = _common_identity(paths, choice)
    runs = []
    for path in paths:
        with open_bag(path, **choice) as bag:
            runs.append(_play(bag, Pipeline(draws=False, forgets=False), with_ranges=True))
    progress = partial(tqdm, desc="Fitting", leave=False, disable=None)
    adaptation, records = method_named(method).adapt_all(
        [run.record for run in runs], method_named(method).untrained(), device, progress
    )
    runs = [
        replace(run, record=record, calibration=adaptation.calibration, tracked=None)
        for run, record in zip(runs, records, strict=True)
    ]
    with staged(output) as folder:
        write_calibration(folder, Learned(identity, adaptation, max(run.record.stamps[-1] for run in runs)))
        write_report_files(folder, runs, identity, adaptation.verdict)
    click.echo("\n  ".join([adaptation.verdict, *explain(adaptation.calibration)]))
    click.echo(f"Wrote {output / CALIBRATION} and {output / 'report.html'}")


def map_bag(
    bag: Path, calibration: Path | None, saved: Path | None, localize: bool, output: Path, **choice: Any
) -> None:
    if localize and not saved:
        raise GmcError("--localize needs a map to localize in: give --map too")
    require_room(output, [*MAP_FILES, *REPORT_FILES])
    with open_bag(bag, **choice) as opened:
        identity = Identity(opened.base_frame, opened.sensor)
        if calibration:
            learned = load_calibration(calibration).calibration_for(identity, str(calibration))
            how = f"with the calibration in {calibration}."
        else:
            learned = Calibration()
            how = "without a calibration. For a better result, run gmc adapt and pass --calibration."
        atlas = Atlas(load_survey(saved, opened.sensor) if saved else None, grows=not localize)
        run = _play(opened, Pipeline(learned, atlas, draws=False))
    if run.ended_lost and saved and not run.closures:
        raise GmcError(
            f"nothing in {bag} was recognised in {saved}: record longer in the part that is mapped"
        )
    if run.ended_lost:
        click.echo(
            "warning: the robot was lost at the end, and what it saw since is not on the map", err=True
        )
    what = f"Localized in {saved}" if localize else f"Mapped on from {saved}" if saved else "Mapped"
    verdict, result = f"{what} {how}", "trajectory.tum" if localize else "map.yaml"
    with staged(output) as folder:
        write_map_files(folder, run, identity.sensor)
        write_report_files(folder, [run], identity, verdict)
    click.echo(f"{verdict}\nWrote {output / result} and {output / 'report.html'}")


def bag_choice(robot: str | None, **options: Any) -> dict[str, Any]:
    """The command's options, with those for the camera gathered as `open_bag` takes them."""
    given = {name: value for name in ("height", "tilt", "fov") if (value := options.pop(name)) is not None}
    camera = load_settings(robot).camera.model_copy(update=given)
    if "tilt" in given and not camera.height:
        raise GmcError("--tilt replaces TF only together with --height: give both")
    return options | {"camera": camera}


def _common_identity(paths: list[Path], choice: dict[str, Any]) -> Identity:
    """Opens every bag before any is played, so that a fault in the last one shows at once."""
    found = {}
    for path in paths:
        with open_bag(path, **choice) as bag:
            found[Identity(bag.base_frame, bag.sensor)] = path
    if len(found) > 1:
        kinds = ", ".join(f"{path} has '{kind.base_frame}' and {kind.sensor}" for kind, path in found.items())
        raise GmcError(
            f"the bags differ in base frame or sensor ({kinds}): adapt them apart, or use --sensor"
        )
    return next(iter(found))


def _play(bag: Bag, pipeline: Pipeline, with_ranges: bool = False) -> Run:
    dropped = bag.play(pipeline, with_ranges).dropped
    click.echo(
        f"{bag.path}: {len(pipeline.record.keyframes)} keyframes from {bag.topic} and {bag.odometry_topic}"
    )
    for reason, count in dropped.items():
        click.echo(f"warning: {reason}" + f" ({count} messages dropped)" * (count > 1), err=True)
    return Run.of(bag.path.resolve().name, pipeline, dropped)
