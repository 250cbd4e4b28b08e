"""Where the threads of a real process are when its turn begins."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import hashlib, json, os, sys, threading, time
from kit.probes.worker.placement import start_on

def core_of(thread):
    with open(f"/proc/self/task/{thread}/stat") as stat:
        return int(stat.read().rpartition(")")[2].split()[36])

def spin():
    hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)  # It runs without the interpreter's lock.

held, set_affinity = {}, os.sched_setaffinity

def set_and_look(thread, cores):
    # Once a thread is let go, a busy host moves it at any moment. So look while it is held.
    set_affinity(thread, cores)
    if len(cores) == 1:
        held[thread or os.getpid()] = core_of(thread or os.getpid())

os.sched_setaffinity = set_and_look
cores = sorted(os.sched_getaffinity(0))[:2]
os.sched_setaffinity(0, cores)
helper = threading.Thread(target=spin, daemon=True)
helper.start()
while time.clock_gettime(time.pthread_getcpuclockid(helper.ident)) < 0.05:
    time.sleep(0.01)
if sys.argv[1] == "bound":
    os.sched_setaffinity(0, cores[:1])
    os.sched_setaffinity(helper.native_id, cores[1:])
placed = 0
for core in cores * 50:
    start_on(core, threaded=True)
    placed += held[os.getpid()] == core != held[helper.native_id]
allowed = [len(os.sched_getaffinity(thread)) for thread in (0, helper.native_id)]
print(json.dumps([placed, allowed]), flush=True)
os._exit(0)
"""

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def turns(kind):
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, kind]))


def test_the_main_thread_starts_alone_on_the_chosen_core_and_is_not_kept_there():
    assert turns("free") == [100, [2, 2]]


def test_threads_that_the_work_has_bound_stay_bound():
    assert turns("bound") == [50, [1, 1]]
