"""On PYTHONPATH, this adds the seconds in the file $CLOCK_STEP to Python's wall clock."""

import os
import time
from pathlib import Path

true_time_ns = time.time_ns
time.time_ns = lambda: true_time_ns() + int(Path(os.environ["CLOCK_STEP"]).read_text()) * 10**9
time.time = lambda: time.time_ns() / 1e9
