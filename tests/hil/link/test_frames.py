import random

import numpy as np
import pytest

from inkloop.hil.checks import vectors
from inkloop.hil.checks.sweep import covering
from inkloop.hil.link import frames


def test_the_crc_has_the_published_check_value_of_ccitt_false():
    assert frames.checksum(b"123456789") == 0x29B1


def test_a_frame_is_cobs_then_a_zero():
    assert frames.encode(b"123456789") == b"\x0c123456789\xb1\x29\x00"


@pytest.mark.parametrize("length", [1, 2, 59, 251, 252, 253, 600])
def test_any_body_survives_the_trip_and_holds_no_zero(length):
    for body in (bytes(length), b"\xff" * length, random.Random(length).randbytes(length)):
        frame = frames.encode(body)
        assert frame.index(0) == len(frame) - 1
        assert frames.decode(frame[:-1]) == body


def test_no_single_lost_flipped_or_repeated_byte_gets_through():
    body = b"\x01\x07" + random.Random(0).randbytes(30) + bytes(4)
    frame = frames.encode(body)[:-1]
    for at, byte in enumerate(frame):
        for middle in ([], [byte, byte], *([byte ^ 1 << bit] for bit in range(8))):
            pieces = (frame[:at] + bytes(middle) + frame[at + 1 :]).split(b"\0")
            assert [frames.decode(piece) for piece in pieces] == [None] * len(pieces)


def test_a_full_sweep_gives_each_input_every_value_and_every_pairing_of_parities():
    low, high = np.array([-32768, -32768, 0, 5]), np.array([32767, 32767, 1023, 6])
    sweeps = covering(low, high, 65536, 2047, np.random.default_rng(0))
    rows = np.vstack([sweep.rows() for sweep in sweeps])
    for column, first, last in zip(rows.T, low, high, strict=True):
        assert np.array_equal(np.unique(column), np.arange(first, last + 1))
    assert len(np.unique(rows[:, :2] % 2, axis=0)) == 4


@pytest.mark.parametrize("inputs", [2, 12])
def test_edges_hold_both_sides_of_every_knot_and_the_extremes(inputs):
    knots = [-32768, -16384, 5, 32767]
    rows = vectors.edges([knots] * inputs, np.random.default_rng(0))
    wanted = {-32768, -32767, -16385, -16384, -16383, -1, 0, 1, 4, 5, 6, 32766, 32767}
    assert all(set(column) == wanted for column in rows.T.tolist())
