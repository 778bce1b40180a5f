"""The worker threads, in the odd states that a user's process can be in."""

import subprocess
import sys

START = """
import os, threading
from speckleqc.compute import pool
pool.THREADS = 2
both = threading.Barrier(2, timeout=20)
def meet(): return sorted(pool.parallel_map(lambda _: both.wait(), range(2)))
meet()
"""


def printed(script):
    return subprocess.run([sys.executable, "-c", START + script], capture_output=True, text=True).stdout


def test_a_forked_process_gets_threads_of_its_own():
    assert printed("os.wait() if os.fork() else print(meet())") == "[0, 1]\n"


def test_a_thread_can_work_on_after_the_main_one_has_ended():
    script = """
def late():
    threading.main_thread().join()
    print(pool.parallel_map(abs, [-1, -2]))
threading.Thread(target=late).start()
"""
    assert printed(script) == "[1, 2]\n"
