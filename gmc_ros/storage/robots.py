"""A robot's settings file."""

from pathlib import Path

import yaml
from pydantic import ValidationError

from gmc_ros.errors import GmcError
from gmc_ros.settings import RobotSettings


def load_settings(path: Path) -> RobotSettings:
    try:
        return RobotSettings.model_validate(yaml.safe_load(path.read_bytes()) or {})
    except OSError as error:
        raise GmcError(f"cannot read {path} ({error.strerror}): give a robot's YAML file") from error
    except yaml.YAMLError as error:
        raise GmcError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise GmcError(f"{path} has bad settings ({faults}): compare it with config/template.yaml") from error
