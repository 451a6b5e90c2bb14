import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

# The suite runs on several processes, so numerical libraries must not start threads as well.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder."""
    from typer.testing import CliRunner

    from inkloop.cli import commands

    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(commands(), [*map(str, words)], catch_exceptions=False)


@pytest.fixture
def spawn(tmp_path):
    """Start a command as a process of its own, which can import the tests' helpers."""
    started = []

    def start(*words):
        child = subprocess.Popen(
            [sys.executable, "-m", "inkloop", *map(str, words)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).with_name("support"))},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(child)
        return child

    yield start
    for child in started:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.communicate()


@pytest.fixture(scope="session")
def pendulum_file(tmp_path_factory):
    import inkloop

    path = tmp_path_factory.mktemp("trained") / "pendulum.json"
    inkloop.train("pendulum", path, steps=1_500_000, workers=1)
    return path


@pytest.fixture(scope="session")
def model():
    from hil_support import pendulum_model

    return pendulum_model()


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    from inkloop.codegen.model import write_model

    path = tmp_path_factory.mktemp("my models") / "pendulum.json"
    write_model(model, path)
    return path


@pytest.fixture(scope="session")
def m0(model):
    """The port of a running sim-m0."""
    import inkloop

    with inkloop.emulate(model) as running:
        yield running.port
