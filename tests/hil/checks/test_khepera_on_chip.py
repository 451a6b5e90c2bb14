"""Trained trees drive Khepera from an emulated chip, bit for bit as in Python."""

import pytest

import inkloop


@pytest.fixture(scope="module")
def model():
    """Sigmoids, an alpha-cut, four inputs and two outputs."""
    options = {"cycles": 1000}
    return inkloop.train("khepera-obstacle", learner="hnfp", max_cells=8, options=options).model


@pytest.mark.parametrize("board", ["sim-m0", "sim-uno"])
def test_the_chip_steers_khepera_round_the_obstacle(model, board):
    result = inkloop.hil(
        model, board, checks=["policy-random", "closed-loop"], vectors=200, episodes=3
    )
    assert [check.name for check in result.checks if check.vectors > 50] == [
        "policy-random",
        "closed-loop",
    ]
    assert (result.passed, result.mismatches) == (True, 0)
