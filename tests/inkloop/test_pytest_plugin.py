"""The example project, run by pytest as its owner would run it."""

import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hil_support import pendulum_model

from inkloop.codegen.model import write_model


@pytest.fixture
def example(pytestconfig, tmp_path):
    return shutil.copytree(pytestconfig.rootpath / "examples" / "regression", tmp_path / "example")


def run_pytest(folder, *options):
    unused = [f"-pno:{name}" for name in ("cacheprovider", "hypothesispytest", "xdist")]
    command = [sys.executable, "-m", "pytest", "-q", *unused, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_example_passes_and_writes_junit(example):
    run = run_pytest(example, "--junitxml", "hil.xml")
    assert run.returncode == 0, run.stdout
    suite = ElementTree.parse(example / "hil.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("5", "0")


def test_a_retrained_model_fails_the_golden_test_until_it_is_recorded(example, m0):
    write_model(pendulum_model(), example / "pendulum.json")
    golden = ["-k", "approved", "--inkloop-port", m0]
    failed = run_pytest(example, *golden)
    assert failed.returncode == 1
    assert "repeat it with: inkloop hil" in failed.stdout
    assert run_pytest(example, *golden, "--inkloop-record").returncode == 0
    assert pendulum_model().hash in (example / "pendulum.golden.json").read_text()


def test_the_board_option_is_heard_and_its_error_has_no_traceback(example):
    run = run_pytest(example, "-x", "--inkloop-board", "sim-m1")
    assert run.returncode == 1
    assert "unknown emulated board 'sim-m1'" in run.stdout
    assert "session.py" not in run.stdout


def test_loading_the_plugin_imports_nothing_heavy():
    heavy = "{'numpy', 'numba', 'pydantic', 'serial'} & set(sys.modules)"
    code = f"import sys, inkloop.pytest_plugin; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
