import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "gmc_ros"


@pytest.mark.parametrize(
    ("imported", "allowed_in"),
    [
        ("sim_bridge|experiments", set()),  # so true poses and noise cannot reach the estimators
        (r"rclpy|\w+_msgs", {"nodes"}),
        (r"gmc_ros\.nodes", {"nodes", "cli"}),
        (r"gmc_ros\.storage", {"storage", "nodes", "cli", "api.py"}),
    ],
)
def test_imports_run_one_way(imported, allowed_in):
    statement = re.compile(rf"^\s*(from|import) ({imported})\b", re.MULTILINE)
    files = [path for path in PACKAGE.rglob("*.py") if statement.search(path.read_text(encoding="utf-8"))]
    assert {path.relative_to(PACKAGE).parts[0] for path in files} == allowed_in


def test_the_nodes_and_the_command_start_without_torch():
    modules = "gmc_ros.nodes.mapper, gmc_ros.nodes.adapter, gmc_ros.nodes.round_trip, gmc_ros.cli.commands"
    program = f"import sys, {modules}, sim_bridge.node; sys.exit('torch' in sys.modules)"
    assert not subprocess.run([sys.executable, "-c", program]).returncode
