"""The limits in docs/reference.md, and growth with the size of a run."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest
from conftest import ARMS, cli, write

import kit
from kit.record import Check, Outcome, Record
from kit.record import run as record
from kit.report import page


@pytest.mark.parametrize(("command", "name", "size"), [("check", "big.py", 2), ("run", "big.ipynb", 50)])
def test_too_large_a_file_is_refused(here, command, name, size):
    os.truncate(write(name, "#"), (size << 20) + 1)
    ran = cli(command, name, *ARMS, status=2)
    assert f"over {size} MB" in ran.text and not ran.out.exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"ranks": 129}, "1 to 128"),
        ({"repeat": 10_001}, "1 to 10,000"),
        ({"sweep": {"n": range(10**12)}}, "1 to 1000"),
    ],
)
def test_too_much_work_is_refused_before_an_arm_is_built(here, more, message):
    with pytest.raises(kit.BadInput, match=message):
        kit.Case("A", before="no-such-package==1", after="current").check("A", kit.Command("true"), **more)


@pytest.mark.parametrize(
    ("size", "depth", "message"), [(5 << 20, 0, "the limit is"), (1, 400, "nested more than 50")]
)
def test_too_large_a_value_is_an_error_and_not_the_bug(case, size, depth, message):
    def probe(size, depth):
        value = "x" * size
        for _ in range(depth):
            value = [value]
        return value

    [check] = case.check("A", probe, args={"size": size, "depth": depth})
    assert check.verdict == "error" and message in check.outcomes["after"].message


@pytest.mark.installed
def test_a_probe_that_prints_a_gigabyte_leaves_the_kit_small(here):
    code = "import os\nprint('head')\nfor _ in range(1000 * bool(os.environ['FIXED'])): os.write(1, b'x' * 10**6)\nprint('tail')"
    words = ["kit", "check", write("r.py", code), *ARMS, "--expect", "not-reproduced", "--out", "out"]
    peak = 0
    with psutil.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                # Not their sum: between fork and exec, a child counts its parent's memory again.
                family = [process, *process.children(recursive=True)]
                peak = max(peak, *(each.memory_info().rss for each in family))
                process.wait(0.05)
            except psutil.Error:
                continue
    output = Record.load(Path("out/check")).checks[0].outcomes["after"].output
    assert output.startswith("head") and output.endswith("tail\n") and "999,98" in output
    assert 0 < peak < 150e6


def test_each_result_is_turned_into_text_once_however_many_follow(case, monkeypatch):
    """Work is counted here, not timed: benchmarks/growth.py has the seconds."""
    counts = []
    original = record.publishable
    monkeypatch.setattr(record, "publishable", lambda data: counts.append(1) or original(data))
    totals = []
    for end in (20, 200):
        for number in range(end):
            case.check(f"{end} {number}", kit.Command("true"), needs=kit.Needs(tools=["no-such-tool"]))
        totals.append(len(counts) - sum(totals))
    assert totals[1] <= 11 * totals[0]


@pytest.mark.installed
def test_a_report_of_very_many_results_stays_small_and_shows_the_unexpected(tmp_path):
    failed = {"before": Outcome("raised", "x" * 400, stack="y" * 800)}
    checks = [
        Check(f"Claim {n}", {}, "fixed" if n < 2999 else "not-fixed", "fixed", "direct", outcomes=failed)
        for n in range(3000)
    ]
    Record("many", checks=checks).save(tmp_path)
    page.write_run(tmp_path)
    html = (tmp_path / "report.html").read_bytes()
    assert len(html) < 1_000_000 and b"Claim 2999" in html and b"2999 fixed" in html
    assert (tmp_path / "summary.md").stat().st_size < 65_536
