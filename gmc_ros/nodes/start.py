"""Starts a node. It imports nothing else at first, so that a wrong interpreter can be named."""

import os
import sys
from importlib import import_module


def start(module: str, name: str) -> None:
    # Idle threads of BLAS and OpenCV spin, and our matrices and pictures are small.
    for threads in ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(threads, "1")
    try:
        node_type = getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: {sys.executable} lacks '{error.name}': source ROS 2, and activate the virtual"
            " environment that gmc_ros was installed in (see docs/robot.md)"
        )
    import_module("gmc_ros.nodes.base").run(node_type)
