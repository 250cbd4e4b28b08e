"""The Python and the date that an arm gets, and packages laid over an existing environment."""

import json
import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from building import bare_home, build, declare, packages  # noqa: F401
from conftest import cli, write
from packages import git, index, wheel

from kit import ArmError
from kit.arms import choose, spec
from kit.system import files

OWN = sys.version_info.minor
BACKEND = """
def build_wheel(folder, *_):
    import zipfile
    with zipfile.ZipFile(f"{folder}/lib-1-py3-none-any.whl", "w") as archive:
        archive.writestr("lib/__init__.py", f"built_with = {__version__!r}\\n" + open("lib.py").read())
        archive.writestr("lib-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: lib\\nVersion: 1\\n" + open("needs").read())
        archive.writestr("lib-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        archive.writestr("lib-1.dist-info/RECORD", "lib/__init__.py,,")
    return "lib-1-py3-none-any.whl"
"""
OWN_BACKEND = '[build-system]\nrequires = ["backend"]\nbuild-backend = "own"\nbackend-path = ["."]\n'
# The kit's own Python was current in all of these years, so that no other need be fetched.
THEN, LATER = 2012 + OWN, 2013 + OWN


@pytest.fixture
def pypi(home, monkeypatch):
    dates = {}
    for version, day in (("1", f"{THEN}-05-01"), ("2", f"{THEN}-07-10"), ("3", f"{LATER}-05-01")):
        wheel("site", "backend", version, BACKEND)
        wheel("site", "base", version, "")
        dates |= {f"backend-{version}": day, f"base-{version}": day}
    with index(home / "site", dates) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        yield


def commit(date, needs="base", **more):
    write("repo/pyproject.toml", '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n')
    for name, text in {"lib.py": "", "needs": f"Requires-Dist: {needs}\n", **more}.items():
        write(f"repo/{name}", text)
    git("repo", "init", "-qb", "main")
    git("repo", "add", "-A")
    git("repo", "commit", "--allow-empty", "-qm", date, date=date)
    return f"git+./repo@{git('repo', 'rev-parse', 'HEAD')}"


def say(arm, expression):
    code = f"import lib; print({expression})"
    return subprocess.check_output([arm.python, "-c", code], env=arm.environment(), text=True).strip()


def test_a_commit_and_its_checkout_get_the_dependencies_and_build_tools_of_its_day(pypi):
    for typed in (commit(f"{THEN}-06-01"), "./repo"):
        arm = build(typed)
        assert (arm.inventory["packages"]["base"], say(arm, "lib.built_with"), arm.lock.warnings) == (
            "1",
            "1",
            [],
        )


def test_falling_back_to_todays_packages_is_a_warning(pypi):
    described = build(commit(f"{THEN}-06-01", "base>1")).describe()
    assert (described["packages"]["base"], described["as_of"]) == ("3", None)
    assert "dependencies are today's" in described["warnings"][0]


def test_nearby_commits_share_a_date_and_distant_ones_are_warned_of(pypi):
    first, second, third = (commit(day) for day in (f"{THEN}-06-01", f"{THEN}-08-01", f"{LATER}-06-01"))
    near = declare(before=first, after=second).get(["before"])["before"]
    assert (near.inventory["packages"]["base"], near.lock.warnings) == ("2", [])
    far = declare(before=first, after=third).get(["before"])["before"]
    assert far.inventory["packages"]["base"] == "1" and "more than the code differs" in far.lock.warnings[0]


@pytest.mark.parametrize(
    ("date", "more", "python", "as_of"),
    [
        ("2015-12-11", {}, 7, "2018-10-01"),
        ("2020-01-24", {}, 7, "2020-01-25"),
        ("2020-07-09", {}, 8, "2020-07-10"),
        ("2022-06-11", {}, 10, "2022-06-12"),
        ("2022-06-11", {"setup.cfg": "[options]\npython_requires = >=3.6, <3.9\n"}, 8, "2022-06-12"),
        ("2020-01-24", {"setup.py": "setup(python_requires='>=3.8', name='lib')"}, 8, "2020-01-25"),
    ],
)
def test_a_commit_gets_a_python_of_its_day(home, date, more, python, as_of):
    settled = declare(arm=commit(date, **more)).settled("arm")
    assert (settled.python, settled.as_of[:10]) == (f"==3.{python}.*", as_of)


def test_a_given_date_preferences_and_a_preparing_command(pypi):
    recipe = spec.parse(f"{commit(f'{LATER}-06-01')} base", [Path.cwd()])
    prepare = """python -c "import backend; print('made =', backend.__version__)" > lib.py"""
    arms = declare()
    arms.put(
        "arm", replace(recipe, as_of=f"{THEN}-08-01T00:00:00+02:00", prefer=["base==1"], prepare=prepare)
    )
    arm = arms.get(["arm"])["arm"]
    assert (arm.inventory["packages"], say(arm, "lib.made")) == ({"base": "1", "lib": "1"}, "2")
    assert not git("repo", "status", "--porcelain")


def test_a_python_on_path_serves_an_arm_that_the_kits_own_does_not_fit(home, monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("kit.arms.build.sys", SimpleNamespace(version_info=(3, 0, 0)))
    wheel("links", "lib", "1", "")
    arms = declare()
    arms.put("arm", replace(spec.parse("lib==1 -f links", [home]), python=f"==3.{OWN}.*"))
    inventory = arms.get(["arm"])["arm"].inventory
    assert inventory["python"].startswith(f"3.{OWN}.") and inventory["packages"] == {"lib": "1"}


def test_an_arms_python_does_not_depend_on_which_is_asked_for_first(home):
    for version, minors in {"1": (8, 9), "2": (8, 9, 10), "3": (10,)}.items():
        for minor in minors:
            wheel("links", "lib", version, "", tag=f"cp3{minor}-cp3{minor}-linux_{platform.machine()}")
    specs = {
        "before": "lib==1 -f links",
        "after": "lib==2 -f links",
        "new": "lib==3 -f links",
        "bad": "lib==9",
    }
    for order in (["after", "new", "before"], ["new", "before", "after"]):
        arms = declare(**specs)
        chosen = {name: arms.settled(name).python for name in order}
        assert chosen == {"before": "==3.9.*", "after": "==3.9.*", "new": "==3.10.*"}
    arms.add("2", "lib==2 -f links", [home], beside=[])
    assert arms.settled("2").python == "==3.10.*"


def test_only_the_arms_own_source_is_credited_with_its_commit(pypi):
    arm = build(f"{commit(f'{THEN}-06-01')} {wheel('dist', 'other', '1', '')}")
    site = next(arm.prefix.glob("lib/*/site-packages"))
    assert [arm.is_from_source(site / name / "__init__.py") for name in ("lib", "other", "base")] == [
        True,
        False,
        False,
    ]


def test_offline_an_arm_that_an_earlier_kit_built_without_a_date_is_found(pypi, monkeypatch):
    typed = commit(f"{THEN}-06-01")
    with monkeypatch.context() as earlier:
        earlier.setattr(choose, "_day_after", lambda _: None)
        marker = build(typed).prefix / "kit-arm.json"
    marker.write_text(
        json.dumps({key: value for key, value in json.loads(marker.read_text()).items() if key != "format"})
    )
    assert build(typed, offline=True).prefix == marker.parent


def test_packages_are_laid_over_an_environment_without_changing_it(pypi):
    wheel("private", "torch", "2.0+cu121", "", ["base"])
    wheel("links", "lib", "1", "import torch, base, more", ["torch>=2", "base", "more"])
    wheel("links", "more", "1", "")
    base = build("torch==2.0+cu121 base==1 -f private").prefix
    before = files.stats(sorted(base.rglob("*")))
    arm = build(f"'{base}' lib==1 -f links")
    assert [line.split()[0] for line in arm.lock.pip] == ["lib==1", "more==1"]
    assert say(arm, "lib.torch.__file__").startswith(str(base)) and arm.inventory["packages"]["base"] == "1"
    newer = build(f"'{base}' lib==1 base==2 -f links")
    assert say(newer, "lib.base.__version__") == "2" and "base==2 in place of" in newer.lock.notes[0]
    assert files.stats(sorted(base.rglob("*"))) == before
    arm.lock.save(Path("arm.lock"))
    assert build("arm.lock", offline=True).prefix == arm.prefix


def test_a_wheel_for_another_python_goes_over_an_environment_when_asked(pypi):
    wheel("links", "lib", "1", "import base", ["base"], tag=f"cp38-cp38-linux_{platform.machine()}")
    found = packages("Current lib==1 -f links --python-version 3.8")
    assert (found["lib"], found["base"]) == ("1", "3") and "pytest" in found


def test_with_goes_over_an_existing_environment_with_no_network_and_no_rattler(home, monkeypatch):
    wheel("links", "lib", "1", "import pytest", ["pytest"])
    write("broken/rattler.py", "raise ImportError")
    write("arm.yml", "base: current\nvariables: {A: b}")
    for name, value in {
        "PIP_FIND_LINKS": "links",
        "PIP_NO_INDEX": "1",
        "PYTHONPATH": home / "broken",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PWD", str(home))
    assert spec.adding("six==1", ["lib"]) == "six==1"
    arms = ["--before", spec.adding("current", ["lib"]), "--after", spec.adding("arm.yml", ["lib==1"])]
    ran = cli("check", write("r.py", "import lib, os\nassert 'A' in os.environ"), *arms)
    assert (ran.check["verdict"], ran.result["arms"]["after"]["over"]) == ("fixed", sys.executable)


@pytest.mark.parametrize(("torch", "prefix"), [("2.1.0.post100", ""), ("2.10.0+cpu", "TORCH_")])
def test_nccls_error_handling_has_the_name_that_the_arms_torch_reads(home, monkeypatch, torch, prefix):
    arm = build("current")
    arm.inventory["packages"]["torch"] = torch
    assert arm.nccl_variables() == {f"{prefix}NCCL_ASYNC_ERROR_HANDLING": "1"}
    monkeypatch.setenv("NCCL_ASYNC_ERROR_HANDLING", "0")
    assert arm.nccl_variables() == {}


def test_a_command_of_the_base_sees_the_overlay(home):
    wheel("links", "lib", "1", "")
    arm, test = build("current lib -f links"), write("test_it.py", "import lib\ndef test_it(): pass")
    assert subprocess.run(["pytest", "-q", test], env=arm.environment()).returncode == 0


def test_a_build_that_imports_what_it_does_not_declare_gets_the_arms_requirements(pypi):
    wheel("links", "torch", "2", "")
    typed = commit(
        f"{THEN}-06-01", **{"own.py": "import torch\nfrom backend import *", "pyproject.toml": OWN_BACKEND}
    )
    with pytest.raises(ArmError, match="No module named 'torch'"):
        build(typed)
    arm = build(f"{typed} torch -f links")
    assert (say(arm, "lib.built_with"), arm.lock.warnings) == ("1", [])
