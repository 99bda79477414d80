"""Calibrations on disk."""

from pathlib import Path

from gmc_ros.errors import GmcError
from gmc_ros.storage.formats import Learned, decode_learned, encode_learned

CALIBRATION = "calibration.safetensors"


def load_calibration(path: Path) -> Learned:
    """`path` is the file, or the folder that holds it."""
    file = path / CALIBRATION if path.is_dir() else path
    try:
        return decode_learned(file.read_bytes(), str(file))
    except OSError as error:
        raise GmcError(
            f"cannot read {file} ({error.strerror}): give the folder that gmc adapt wrote"
        ) from error


def write_calibration(folder: Path, learned: Learned) -> None:
    (folder / CALIBRATION).write_bytes(encode_learned(learned))
