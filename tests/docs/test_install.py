"""What the ranges admit, and that some check installs it. Nothing here uses the network."""

import re
import runpy
import subprocess
import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from manual import DOCS, REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
RANGES = {needed.name: needed.specifier for needed in map(Requirement, PROJECT["dependencies"])}
WORKFLOW = REPOSITORY / ".github/workflows/newest.yml"


def test_the_ranges_admit_no_torch_that_torch_geometric_cannot_import():
    assert list(RANGES["torch"].filter(["2.15.0", "2.16.0", "2.17.0"])) == ["2.15.0"]


def test_the_ranges_admit_the_pinned_releases():
    lines = (REPOSITORY / "constraints.txt").read_text("utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    assert pins["torch"] in RANGES["torch"]
    assert [name for name in pins.keys() & RANGES if pins[name] not in RANGES[name]] == []


def test_the_same_pythons_are_admitted_classified_documented_and_checked():
    admitted = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{n}" for n in range(30)))
    assert re.findall(r"Python :: (3\.\d+)", str(PROJECT["classifiers"])) == admitted
    assert f"Python {admitted[0]} to {admitted[-1]}" in (DOCS / "install.md").read_text("utf-8")
    job = yaml.safe_load(WORKFLOW.read_text("utf-8"))["jobs"]["newest"]
    assert job["strategy"]["matrix"]["python"] == admitted


def test_a_scheduled_workflow_runs_the_release_check():
    workflow = yaml.safe_load(text := WORKFLOW.read_text("utf-8"))
    assert workflow[True]["schedule"]  # YAML reads the key `on` so
    assert "scripts/check_release.py" in workflow["jobs"]["newest"]["steps"][-1]["run"]
    assert "constraint" not in text


def test_the_release_check_installs_with_uv_and_nothing_holds_a_release_back(tmp_path, monkeypatch):
    calls = []

    def record(command, env, **_):
        calls.append((command, env))
        return subprocess.CompletedProcess(command, 0, "")

    monkeypatch.setenv("UV_CONSTRAINT", "constraints.txt")
    monkeypatch.setattr(subprocess, "run", record)
    script = runpy.run_path(str(REPOSITORY / "scripts/check_release.py"))
    script["install"]("napari-shir[all]", "3.11", tmp_path)
    command, environment = calls[-1]
    assert command[2:6] == ["uv", "--no-config", "pip", "install"]
    assert command[6:] == ["--python", str(tmp_path / "env"), "napari-shir[all]"]
    assert "UV_CONSTRAINT" not in environment
