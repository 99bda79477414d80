"""One run of adapt.launch.py, and what must hold after it, whichever way it is launched."""

import json

from rosbags.highlevel import AnyReader

from gmc_ros.storage.calibrations import load_calibration


def arguments(output, simulator, sensor="rgb", trips=1):
    given = {"simulator": simulator, "sensor": sensor, "trips": trips, "scene": 202, "severity": 2.0}
    return {name: str(value) for name, value in (given | {"output": output, "record": "true"}).items()}


def check(output):
    errors = json.loads((output / "score.json").read_text())
    assert errors["after"]["position_m"] < errors["before"]["position_m"] / 2, errors
    assert errors["after"]["heading_deg"] < errors["before"]["heading_deg"] / 3, errors
    assert load_calibration(output).adaptation.adopted and (output / "map.yaml").exists()
    with AnyReader([output / "recording.mcap"]) as reader:
        last = {one.topic: reader.deserialize(data, one.msgtype) for one, _, data in reader.messages()}
    assert set(last["/sim/map"].data) == {-1, 0, 100} and last["/sim/pose"].pose.covariance[35] > 0
    assert min(len(last[f"/sim/trip/{leg}"].cells) for leg in ("outward", "returning")) > 30
    ends = [last[f"/sim/{path}"].poses[-1].pose.position for path in ("path", "raw_path")]
    assert 0.02 < abs(ends[0].x - ends[1].x) + abs(ends[0].y - ends[1].y) < 5
