"""A stored program is refused unless it is safe."""

import json

import numpy as np
import pytest
from pydantic import ValidationError
from random_models import controller_of, hard_rows, random_program
from stored_models import MODELS

from inkloop.codegen.c.emit import headers
from inkloop.codegen.ir.interpreter import execute, pack
from inkloop.codegen.ir.ops import Kind
from inkloop.codegen.ir.program import Program
from inkloop.codegen.ir.proof import Prover
from inkloop.codegen.lower.lowering import lower
from inkloop.trainer.ids.planes import Planes

STORED = [json.loads(path.read_text()) for path in MODELS]


def within_the_proof(program, rng):
    """Python's lists raise on a bad index, and its integers never wrap."""
    for _, block, arguments in program.blocks:
        prover, words = Prover(arguments, program.tables), []
        for op in block.ops:
            prover.follow(op)
        start, end, count = pack(block, arguments, program.tables, words)
        slots = sum(slot.length for slot in program.slots)
        for row in hard_rows(rng, 12, [()] * arguments).tolist():
            registers = row + [0] * (count - arguments + slots)
            if execute(words, start, end, registers):
                continue  # A fault ends the block early.
            for value, (kind, low, high) in zip(registers, prover.ranges, strict=False):
                assert kind is Kind.SUMS or low <= value <= high


def numbers_in(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(child, dict | list):
            yield from numbers_in(child)
        elif type(child) is int:
            yield node, key


@pytest.mark.parametrize("number", range(len(STORED)))
def test_a_damaged_program_is_refused_or_still_safe(number):
    rng, content = np.random.default_rng(number), json.loads(json.dumps(STORED[number]["program"]))
    code = list(numbers_in([content[block] for block in ("sense", "policy", "drive")]))
    parts = [code, code, list(numbers_in(content["tables"])) or code]
    refused = 0
    for trial in range(90):
        node, key = parts[trial % 3][rng.integers(len(parts[trial % 3]))]
        sound = node[key]
        node[key] = int(rng.choice([sound + 1, sound - 1, -sound, 0, 300, 32767, -32768, 2**40]))
        try:
            program = Program.model_validate(content)
        except ValidationError:
            refused += 1
        else:
            within_the_proof(program, rng)
            if trial % 20 == 0:
                headers(program, "damaged")
        node[key] = sound
    assert 10 < refused < 90


@pytest.mark.parametrize("seed", range(20))
def test_every_register_stays_within_its_proved_bounds(seed):
    within_the_proof(random_program(seed), np.random.default_rng(seed))


def test_a_table_entry_that_would_overflow_a_sum_is_refused_by_place():
    content = lower(controller_of(Planes.simplest(2))).model_dump(mode="json")
    for table in content["tables"]:
        table["rows"][0][0] = 20000
    with pytest.raises(ValidationError, match=r"policy operation \d+ \('add'\): it can overflow"):
        Program.model_validate(content)


def test_a_shortened_table_is_refused():
    content = lower(controller_of(Planes(sets=(1,), knots=(9,)))).model_dump(mode="json")
    content["tables"][0]["rows"][0].pop()
    with pytest.raises(ValidationError, match="outside its table"):
        Program.model_validate(content)


def test_a_drive_that_can_leave_its_counts_is_refused():
    program = lower(controller_of(Planes.simplest(1), counts_out=(0, 255)))
    content = program.model_dump(mode="json")
    content["outputs"][0]["counts"] = [0, 200]
    with pytest.raises(ValidationError, match="can leave its counts"):
        Program.model_validate(content)


def test_one_changed_entry_changes_the_hash():
    program = lower(controller_of(Planes.simplest(1)))
    content = program.model_dump(mode="json")
    assert Program.model_validate(content).hash == program.hash
    content["tables"][0]["rows"][0][0] += 1
    assert Program.model_validate(content).hash != program.hash
