"""The `hil` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkloop.cli.app import command, progress, show
from inkloop.cli.options import BOARDS, Baud, Floats, Json, ModelFile, OtherPlant, Seed
from inkloop.hil.link.protocol import BAUD

if TYPE_CHECKING:
    from inkloop.api.hil import Verified


@command("inkloop hil pendulum.json --board sim-uno")
def hil(
    model: ModelFile,
    board: Annotated[str | None, typer.Option(help=f"Build and flash first: {BOARDS}")] = None,
    port: Annotated[str | None, typer.Option(help="Without --board, test what is there.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write the results as JUnit XML.")] = None,
    plant: OtherPlant = None,
    check: Annotated[list[str] | None, typer.Option(help="Run only this check.")] = None,
    seed: Seed = 0,
    vectors: Annotated[int, typer.Option(help="How many random inputs to send.")] = 10_000,
    sweep: Annotated[
        int | None, typer.Option(help="How many inputs the chip generates in each sweep.")
    ] = None,
    episodes: Annotated[int, typer.Option(help="How many closed-loop episodes to run.")] = 1,
    record: Annotated[Path | None, typer.Option(help="Write a golden trace.")] = None,
    golden: Annotated[Path | None, typer.Option(help="Replay a golden trace.")] = None,
    tolerance: Annotated[int, typer.Option(help="Counts by which a replay may differ.")] = 0,
    max_cycles: Annotated[int | None, typer.Option(help="Fail if a step takes longer.")] = None,
    max_flash: Annotated[int | None, typer.Option(help="Fail above this many bytes.")] = None,
    min_return: Annotated[float | None, typer.Option(help="Fail below this mean return.")] = None,
    baud: Baud = BAUD,
    floats: Floats = None,
    as_json: Json = False,
) -> None:
    """Prove that a chip computes what Python does. The default board is sim-m0."""
    from inkloop.api.hil import hil as verify

    with progress() as report:
        result = verify(
            model,
            board,
            port,
            plant=plant,
            checks=check or (),
            seed=seed,
            vectors=vectors,
            sweep=sweep,
            episodes=episodes,
            golden=golden,
            tolerance=tolerance,
            record=record,
            max_cycles=max_cycles,
            max_flash=max_flash,
            min_return=min_return,
            junit=junit,
            baud=baud,
            floats=floats,
            progress=report,
        )
    recorded = f"wrote {record}" if record and result.passed else None
    show(result, as_json, *summary(result), recorded)
    if not result.passed:
        raise typer.Exit(1)


def summary(result: "Verified") -> list[str]:
    lines = [f"model {result.hash} on {result.board or result.port}"]
    for check in result.checks:
        count = f"{check.vectors:>8,} vectors" if check.vectors else ""
        lines.append(f"  {check.name:<14}{count:<18}{'FAILED' if check.failure else 'ok'}")
        lines += [f"    {line}" for line in (check.failure or "").splitlines()]
    costs = [f"{result.flash_bytes:,} bytes of flash"] if result.flash_bytes else []
    costs.append(f"{result.ram_bytes:,} byte{'s' * (result.ram_bytes != 1)} of RAM")
    if result.worst_cycles:
        costs.append(f"at worst {result.worst_cycles:,} {result.cycle_unit} a step")
    if result.worst_guard_cycles:
        costs.append(f"{result.worst_guard_cycles:,} for the guard")
    lines.append(", ".join(costs))
    if result.retries or result.resets:
        lines.append(f"the link recovered: {result.retries:,} resent, {result.resets} resets seen")
    tally = f"{result.mismatches:,} mismatch{'es' * (result.mismatches != 1)}"
    return [
        *lines,
        f"{'passed' if result.passed else 'FAILED'}: {tally} in {result.vectors:,} vectors",
    ]
