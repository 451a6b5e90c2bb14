"""The `identify` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import inkloop
from inkloop.base.shell import command_line
from inkloop.cli.app import command, progress, show
from inkloop.cli.options import Json

if TYPE_CHECKING:
    from inkloop.api.identify import Identified


@command("inkloop identify log.csv --time t --inputs heater --outputs temperature -o plant.toml")
def identify(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A run of the rig, such as CSV.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The plant's .toml to write.")],
    time: Annotated[
        str | None, typer.Option(metavar="T", help="The clock's column, if it is not called time.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(metavar="U", help="Columns that drove the rig, by name or number from 1."),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option(metavar="Y", help="Columns that the sensors read.")
    ] = None,
    plant: Annotated[
        Path | None,
        typer.Option(metavar="RIG.toml", help="A description to fill in, or equations to fit."),
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="LOG", help="A second log to score on.")
    ] = None,
    horizon: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The short horizon to score over.")
    ] = None,
    time_unit: Annotated[
        str | None, typer.Option(help="s, ms, us, ns, min or h, if the heading does not say.")
    ] = None,
    period: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Between rows, if there is no clock.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit a plant, with its delay and dead band, to a log of the rig."""
    with progress() as report:
        result = inkloop.identify(
            log,
            output,
            time=time,
            inputs=",".join(inputs or []),
            outputs=",".join(outputs or []),
            plant=plant,
            check=check,
            horizon=horizon,
            time_unit=time_unit,
            period=period,
            progress=report,
        )
    show(
        result,
        as_json,
        f"{output}: from {result.rows:,} rows",
        *(f"  {line}" for line in result.dynamics),
        *(
            f"  {a.name}: delay {a.delay_s:.3g} s, dead band {a.dead_band:.3g} {a.unit}".rstrip()
            for a in result.actuators
        ),
        *_table(result),
        "it drifts or runs away when simulated, so short horizons judge it"
        if result.unstable
        else None,
        *(f"warning: {warning}" for warning in result.warnings),
        f"from now on edit {output}, not {plant}: a model follows the file it is trained on"
        if plant
        else None,
        f"next: {command_line('train', output, ['-o', 'model.json'])}",
    )


def _table(result: "Identified") -> list[str]:
    rows = [["fit", "simulated", f"{result.horizon_s:.3g} s ahead", "linear model"]]
    for sensor in result.sensors:
        for label, scores in ((sensor.name, sensor.whole), ("  held out", sensor.holdout)):
            if scores is not None:
                fits = scores.free_pct, scores.short_pct, scores.linear_pct
                rows.append([label, *(f"{fit:.1f}%" if fit > -100 else "none" for fit in fits)])
    width = max(len(row[0]) for row in rows)
    return [f"{label:<{width}}" + "".join(f"{c:>16}" for c in cells) for label, *cells in rows]
