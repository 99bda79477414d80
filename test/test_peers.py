import numpy as np
import pytest

from experiments.peers.__main__ import score
from experiments.peers.scans import Scans
from experiments.peers.systems import TRAJECTORY
from gmc_ros.geometry import se2
from gmc_ros.storage.maps import write_trajectory


@pytest.mark.parametrize(("scale", "error"), [(1.0, 0.0), (1.1, 0.2)])
def test_a_peer_is_charged_for_scale_but_not_for_its_origin_mount_or_skipped_scans(tmp_path, scale, error):
    stamps, turned = np.arange(40.0), np.linspace(0, 2 * np.pi, 40, endpoint=False)
    circle = np.column_stack([2 * np.sin(turned), -2 * np.cos(turned), turned])
    write_trajectory(tmp_path / "reference.tum", stamps, circle)

    mount, keyframes = np.array([0.3, 0.1, 0.5]), np.arange(2, 40, 5)
    laser = se2.compose(circle * [scale, scale, 1], mount)
    found = se2.compose(np.array([5.0, -3.0, 1.0]), laser[keyframes])
    found[:, 2] = se2.wrap(found[:, 2])
    scans = Scans(stamps, np.empty((40, 0)), np.empty(0), laser, mount)
    write_trajectory(tmp_path / TRAJECTORY, stamps, scans.base_path(keyframes, found))

    assert score(tmp_path, tmp_path / "reference.tum") == pytest.approx(error, abs=1e-4)
