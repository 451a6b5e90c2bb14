"""Whatever a board or a file holds, reading it ends in a result or a message, and quickly."""

import subprocess

import hil_readers
import numpy as np
import pytest
from application_support import DYNAMICS, FAN, described, linear_model

from inkloop import InkloopError
from inkloop.hil.build import elf
from inkloop.hil.checks import golden
from inkloop.hil.checks.closed_loop import Episode


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    return hil_readers.samples(linear_model(described(folder, FAN + DYNAMICS), [1, 0.5]), folder)


@pytest.mark.parametrize("reader", hil_readers.READERS)
def test_damaged_input_is_read_or_refused(samples, reader):
    outcomes = {
        hil_readers.outcome(reader, samples, seed)
        for seed in range(25 if "replies" in reader.__name__ else 100)
    }
    assert outcomes == {"read", "refused"}


def test_a_golden_trace_past_its_limit_is_neither_written_nor_read(samples, tmp_path):
    path, program = tmp_path / "g.json", samples.model.program
    long = Episode(*np.zeros((2, golden.MOST_STEPS + 2000, 2), int))
    with pytest.raises(InkloopError, match="over the limit for a golden trace"):
        golden.write_golden(path, program, [long])
    assert not path.exists()
    with path.open("wb") as file:
        file.truncate(2**34)
    with pytest.raises(InkloopError, match="over 8 MB, the limit for a golden trace"):
        golden.read_golden(path, program)


def test_a_golden_trace_of_a_million_faults_is_refused_before_it_is_parsed(samples, tmp_path):
    for item in ("[]", "{}"):
        (tmp_path / "g.json").write_text("[" + f"{item}," * 1_000_000)
        with pytest.raises(InkloopError, match="over the limit"):
            golden.read_golden(tmp_path / "g.json", samples.model.program)


def test_a_firmware_that_spans_the_address_space_is_refused(tmp_path):
    (tmp_path / "far.c").write_text(
        '__attribute__((section(".far"))) char far = 1; void _start() {}'
    )
    link = ["-nostdlib", "-static", "-Wl,--section-start=.far=0x70000000"]
    subprocess.run(["cc", *link, "far.c", "-o", "far.elf"], cwd=tmp_path, check=True)
    with pytest.raises(InkloopError, match="spans over 16 MB"):
        elf.flat_image(tmp_path / "far.elf")
