"""The places of a saved map, from which mapping or localizing goes on."""

from pathlib import Path

import numpy as np

from gmc_ros.errors import GmcError
from gmc_ros.places.graph import LINKS
from gmc_ros.places.place import Glimpse, Place
from gmc_ros.places.survey import Survey
from gmc_ros.storage.tensors import Format, flatten, keyframe_from

PLACES = "places.safetensors"
FORMAT = Format(version=1, remedy="give another saved map")


def write_survey(folder: Path, survey: Survey, sensor: str) -> None:
    glimpses = [
        (index, is_revisit, glimpse)
        for index, place in enumerate(survey.places)
        for is_revisit, some in enumerate((place.glimpses, place.revisit))
        for glimpse in some
    ]
    tensors = {
        "poses": survey.poses,
        "link_ends": survey.links["ends"],
        "link_motions": survey.links["motion"],
        "link_covariances": survey.links["covariance"],
        "owners": np.array([(index, is_revisit, one.number) for index, is_revisit, one in glimpses]),
        "offsets": np.array([glimpse.offset for *_, glimpse in glimpses]),
    }
    for number, (*_, glimpse) in enumerate(glimpses):
        tensors |= flatten(glimpse.keyframe, f"{number}.")
    (folder / PLACES).write_bytes(FORMAT.encode({"sensor": sensor}, tensors))


def load_survey(path: Path, sensor: str) -> Survey:
    """`path` is a results' folder, or a file in it: Nav2's users are used to naming map.yaml."""
    file = (path.parent if path.is_file() else path) / PLACES
    try:
        data = file.read_bytes()
    except OSError as error:
        raise GmcError(
            f"cannot read {file} ({error.strerror}): give a folder that the mapper or gmc map wrote;"
            " a grid alone holds too little to recognise places by"
        ) from error
    with FORMAT.decoding(data, str(file)) as (about, tensors):
        places = [Place([]) for _ in tensors["poses"]]
        if about["sensor"] != sensor:
            raise GmcError(f"{file} was mapped with sensor {about['sensor']}, not {sensor}: use that sensor")
        for row, (index, is_revisit, number) in enumerate(tensors["owners"].tolist()):
            glimpse = Glimpse(number, tensors["offsets"][row], keyframe_from(tensors, f"{row}."))
            (places[index].revisit if is_revisit else places[index].glimpses).append(glimpse)
        ends = tensors["link_ends"]
        links = list(zip(ends, tensors["link_motions"], tensors["link_covariances"], strict=True))
        if not (places and all(place.glimpses for place in places) and ends.max(initial=0) < len(places)):
            raise ValueError
        return Survey(places, tensors["poses"], np.array(links, LINKS))
