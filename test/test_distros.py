"""The scenario on each distribution and middleware. test_graph.py has Jazzy with Fast DDS."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import scenario

LAUNCH = Path(__file__).parent.parent / "scripts/run_launch.py"
PATHS = ("AMENT_PREFIX_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")


def environment_of(distro, middleware):
    """The private ROS 2 has its distributions side by side."""
    ours = os.environ["ROS_DISTRO"]
    paths = {name: os.environ.get(name, "").replace(f".core/{ours}", f".core/{distro}") for name in PATHS}
    libraries = [Path(prefix, f"lib/lib{middleware}.so") for prefix in paths[PATHS[0]].split(os.pathsep)]
    if not any(distro in library.parts and library.exists() for library in libraries):
        pytest.skip(f"needs {distro} with {middleware}")
    local = {"ROS_LOCALHOST_ONLY": "1"} if distro == "humble" else {}
    return os.environ | paths | local | {"ROS_DISTRO": distro, "RMW_IMPLEMENTATION": middleware}


@pytest.mark.parametrize(
    ("distro", "middleware", "sensor"),
    [
        ("humble", "rmw_fastrtps_cpp", "rgb"),
        ("humble", "rmw_cyclonedds_cpp", "scan"),
        ("jazzy", "rmw_cyclonedds_cpp", "depth"),
    ],
)
def test_the_launch_adapts(tmp_path, simulator, distro, middleware, sensor):
    words = [":=".join(pair) for pair in scenario.arguments(tmp_path / "out", simulator, sensor).items()]
    environment = environment_of(distro, middleware) | {"ROS_HOME": str(tmp_path)}
    subprocess.run(
        [sys.executable, LAUNCH, "adapt.launch.py", *words], env=environment, check=True, timeout=900
    )
    scenario.check(tmp_path / "out")
