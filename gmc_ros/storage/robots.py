"""A robot's settings file."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from gmc_ros.errors import GmcError
from gmc_ros.settings import RobotSettings


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """A second `driving:` would silently undo the limits in the first."""
        node = super().compose_mapping_node(anchor)
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.MarkedYAMLError(problem=f"'{key}' is given twice", problem_mark=node.start_mark)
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
        groups = yaml.load(path.read_bytes(), _Loader) or {}
        # A group whose lines are all commented out reads as null.
        given = {k: v for k, v in groups.items() if v is not None} if isinstance(groups, dict) else groups
        return RobotSettings.model_validate(given)
    except OSError as error:
        others = f"one of {', '.join(sorted(presets))}" if presets else "source the workspace for its presets"
        raise GmcError(
            f"cannot read {path} ({error.strerror}): give a robot's YAML file, or {others}"
        ) from error
    except yaml.YAMLError as error:
        raise GmcError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise GmcError(f"{path} has bad settings ({faults}): compare it with config/template.yaml") from error
