"""A robot's settings file."""

import os
import sys
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from gmc_ros.errors import GmcError
from gmc_ros.settings import RobotSettings

PLAINLY = {  # by the type of pydantic's error
    "extra_forbidden": "there is no such setting",
    "string_pattern_mismatch": "it is not a valid ROS name",
    "tuple_type": "a list in [ ] is missing",
}


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """A second `driving:` would silently undo the limits in the first."""
        node = super().compose_mapping_node(anchor)
        seen = set[str]()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is given twice", key.start_mark)
            seen.add(str(key.value))
        return node


def _presets() -> dict[str, Path]:
    """Where pip or colcon has installed them; the first workspace wins."""
    prefixes = [*filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)), sys.prefix]
    return {
        p.stem: p for prefix in prefixes[::-1] for p in Path(prefix, "share/gmc_ros/config").glob("*.yaml")
    }


def load_settings(robot: str | Path | None) -> RobotSettings:
    """Of a preset, by its name, or of a file. Without either, the defaults."""
    if not robot:
        return RobotSettings()
    presets = _presets()
    path = presets.get(str(robot), Path(robot).expanduser())
    try:
        with path.open("rb") as file:
            groups = yaml.load(file, _Loader) or {}
        # A group whose lines are all commented out reads as null.
        given = {k: v for k, v in groups.items() if v is not None} if isinstance(groups, dict) else groups
        return RobotSettings.model_validate(given)
    except OSError as error:
        names = ", ".join(sorted(presets.keys() - {"template"}))
        others = f"one of {names}" if names else "source the workspace for its presets"
        raise GmcError(
            f"cannot read {path} ({error.strerror}): give a robot's YAML file, or {others}"
        ) from error
    except yaml.YAMLError as error:
        raise GmcError(f"the settings are not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        raise GmcError(
            f"{path} has bad settings ({_faults(error)}): config/template.yaml gives their names and units"
        ) from error


def _faults(error: ValidationError) -> str:
    """One for each setting, however many of a list's items are wrong."""
    faults: dict[str, str] = {}
    for fault in error.errors():
        name = ".".join(key for key in fault["loc"] if isinstance(key, str))
        faults.setdefault(name, PLAINLY.get(fault["type"], fault["msg"].removeprefix("Value error, ")))
    return "; ".join(f"{name}: {text}" for name, text in faults.items())
