"""How many calls go into a block, on a simulated clock."""

import pytest

from kit.measure import sampling

BLOCK = 0.003


class Worker:
    """Calls of a fixed length. `stalls` adds seconds to requests by their number, the first call's being 0."""

    def __init__(self, seconds, stalls=None, round_trip=1e-4):
        self.seconds, self.stalls, self.round_trip = seconds, stalls or {}, round_trip
        self.now, self.requests = 0.0, 0

    def ask(self, request, calls=1):
        spent = calls * self.seconds + self.stalls.get(self.requests, 0)
        self.now += self.round_trip + spent
        self.requests += 1
        return [{"seconds": spent, "result": None, "lazy": None} if request == "warm_up" else spent]

    def block_seconds(self):
        each = sampling.warm_up(self.ask, BLOCK, lambda: self.now)[1]
        return self.seconds * sampling.calls_per_block({"arm": each}, BLOCK)["arm"]


@pytest.mark.parametrize("seconds", [1e-7, 1e-5, 1e-2, 60])
def test_calibration_from_100_ns_to_a_minute(seconds):
    worker = Worker(seconds)
    assert worker.block_seconds() == pytest.approx(max(BLOCK, seconds), rel=0.1)
    assert worker.now < max(0.05, 1.01 * seconds)


@pytest.mark.parametrize("stall", [0.004, 0.008, 0.2])
@pytest.mark.parametrize("seconds", [1e-7, 1e-4])
def test_a_stall_at_any_step_leaves_blocks_at_least_half_their_length(seconds, stall):
    for request in range(14):
        assert BLOCK / 2 <= Worker(seconds, {request: stall}).block_seconds() < 1.1 * BLOCK


def test_a_cold_first_call_does_not_vouch_for_a_stalled_second():
    assert Worker(1e-7, {0: 0.1, 1: 0.01}).block_seconds() == pytest.approx(BLOCK, rel=0.1)


def test_waiting_for_a_core_at_every_request_is_no_part_of_a_call():
    assert Worker(1e-7, round_trip=0.02).block_seconds() == pytest.approx(BLOCK, rel=0.1)


def test_steady_long_calls_are_not_run_again():
    worker = Worker(0.1)
    assert worker.block_seconds() == 0.1 and worker.requests == 2
