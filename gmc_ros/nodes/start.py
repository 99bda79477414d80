"""Starts a node. It imports nothing else at first, so that a wrong interpreter can be named."""

import os
import sys
from importlib import import_module


def start(module: str, name: str) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # idle BLAS threads spin, and our matrices are small
    try:
        node_type = getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: {sys.executable} lacks '{error.name}': source ROS 2, and activate the virtual"
            " environment that gmc_ros was installed in (see docs/robot.md)"
        )
    import_module("gmc_ros.nodes.base").run(node_type)
