"""Runs a command and writes its wall seconds, CPU seconds and peak MiB: stopwatch.py OUTPUT COMMAND...

A process of its own, because Linux counts the memory of whatever started a command in that command's peak.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.run(sys.argv[2:]).returncode
    wall, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    Path(sys.argv[1]).write_text(f"{wall} {used.ru_utime + used.ru_stime} {used.ru_maxrss / 1024}")
    sys.exit(status)
