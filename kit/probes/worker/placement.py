"""Where a turn's threads start. A shared host's cores can differ twofold, so both arms must start alike."""

from __future__ import annotations

import os
import time
from contextlib import suppress

NAP_SECONDS = 0.0002  # Long enough for the kit to fall asleep, and too short for OpenMP's threads to.


def start_on(core: int, *, threaded: bool) -> None:
    """Move the main thread to a core, and the others off it. None is kept where it is put.

    The kit holds a core while it wakes this process, so two busy threads often land together, and would
    stay so until the scheduler's next tick, milliseconds into the block.
    """
    main = os.getpid()
    if threaded:
        for thread in set(map(int, os.listdir("/proc/self/task"))) - {main}:
            _move(thread, core, onto=False)
    _move(main, core, onto=True)
    if threaded:
        time.sleep(NAP_SECONDS)


def _move(thread: int, core: int, *, onto: bool) -> None:
    with suppress(OSError):  # The thread has ended, or the work has bound it elsewhere.
        allowed = os.sched_getaffinity(thread)
        os.sched_setaffinity(thread, allowed & {core} if onto else allowed - {core})
        os.sched_setaffinity(thread, allowed)
