"""The `board` fixture. Every pytest run loads this file, so it imports nothing heavy."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from inkloop.base.errors import InkloopError

if TYPE_CHECKING:
    from inkloop.hil.fixture import BoardUnderTest

_SETTINGS = {
    "model": "the model file that the board fixture runs",
    "board": "the board to build for and flash; sim-m0 by default",
    "port": "the board's port; without a board, test what is there",
    "plant": "the plant, if not the one the model was made on",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("inkloop")
    for name, meaning in _SETTINGS.items():
        group.addoption(f"--inkloop-{name}", metavar=name.upper(), help=meaning)
        parser.addini(f"inkloop_{name}", meaning)
    group.addoption("--inkloop-record", action="store_true", help="record golden traces afresh")


@pytest.fixture(scope="session")
def inkloop_model(pytestconfig: pytest.Config) -> Path:
    """The model under test. Override this fixture to make one on the spot."""
    if given := pytestconfig.getoption("inkloop_model"):
        return pytestconfig.invocation_params.dir / str(given)
    if (given := pytestconfig.getini("inkloop_model")) and pytestconfig.inipath:
        return pytestconfig.inipath.parent / str(given)
    pytest.fail(
        "name a model with --inkloop-model=FILE, or inkloop_model in pytest.ini; pytest may miss "
        "that file if an option's path follows a space, so write --inkloop-port=PORT",
        pytrace=False,
    )


@pytest.fixture(scope="session")
def inkloop_board(pytestconfig: pytest.Config, inkloop_model: Path) -> Iterator["BoardUnderTest"]:
    """The board, flashed once for the whole run."""
    from inkloop.hil.fixture import board_under_test

    names = ("inkloop_board", "inkloop_port")
    # A port on the command line must not be flashed for a board that only the ini file names.
    given = [pytestconfig.getoption(name) for name in names]
    id, port = given if any(given) else [pytestconfig.getini(name) or None for name in names]
    plant = pytestconfig.getini("inkloop_plant") or None
    if plant and pytestconfig.inipath and (pytestconfig.inipath.parent / plant).is_file():
        plant = pytestconfig.inipath.parent / plant
    plant = pytestconfig.getoption("inkloop_plant") or plant
    recording = pytestconfig.getoption("inkloop_record")
    try:
        with board_under_test(inkloop_model, id, port, plant, recording=recording) as board:
            yield board
    except InkloopError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture
def board(inkloop_board: "BoardUnderTest") -> "BoardUnderTest":
    """The chip under test, with its controller started afresh."""
    inkloop_board.reset()
    return inkloop_board
