"""What every command shares: errors, exit status, progress and `--json`."""

import dataclasses
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any, ParamSpec

import typer

import inkloop
from inkloop.base.errors import InkloopError
from inkloop.base.progress import Progress, Status

P = ParamSpec("P")
INTERRUPTED = 130

app = typer.Typer(
    epilog="Start with: inkloop demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"inkloop {inkloop.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train a small fuzzy controller, export it as integer-only C, and prove it on the chip."""


def command(example: str) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Register a command, with an example for its help. Its errors become exit statuses."""

    def register(function: Callable[P, None]) -> Callable[P, None]:
        @functools.wraps(function)
        def guarded(*args: P.args, **options: P.kwargs) -> None:
            try:
                function(*args, **options)
                sys.stdout.flush()
            except BrokenPipeError:
                raise  # The reader, such as head, has had enough. Typer ends quietly.
            except (InkloopError, OSError) as error:
                if options.get("as_json"):
                    print(json.dumps({"error": str(error)}))
                print(f"error: {error}", file=sys.stderr)
                raise typer.Exit(getattr(error, "exit_status", 2)) from None
            except KeyboardInterrupt:
                print("interrupted", file=sys.stderr)
                raise typer.Exit(INTERRUPTED) from None

        # Without a summary of its own, a command's line in the list is cut short.
        summary = (function.__doc__ or "").partition("\n")[0]
        name = function.__name__.rstrip("_")
        app.command(name, short_help=summary, epilog=f"Example: {example}")(guarded)
        return guarded

    return register


def show(result: Any, as_json: bool, *lines: str | None) -> None:
    """Print a result for people, or its fields for programs, less those hidden from its repr."""
    if as_json:
        print(json.dumps(result, default=_plain))
    else:
        print("\n".join(line for line in lines if line is not None))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()


@contextmanager
def progress() -> Iterator[Progress]:
    """A live bar on a terminal, else a line for each new stage; both on stderr.

    Whatever a user's plant prints meanwhile goes there too, so stdout holds only the result.
    """
    with redirect_stdout(sys.stderr), _bar() if sys.stderr.isatty() else _lines() as report:
        yield report


@contextmanager
def _lines() -> Iterator[Progress]:
    seen = set()

    def report(status: Status) -> None:
        if status.stage not in seen:
            seen.add(status.stage)
            best = "" if status.best is None else f" ({_best(status.best)})"
            print(status.stage + best, file=sys.stderr)

    yield report


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import console
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[best]}"),
    )
    with bars.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None, best="")

        def report(status: Status) -> None:
            if status.best is not None:
                bar.update(task, best=_best(status.best))
            # A bar that reaches its total stops its clock, and later stages would look hung.
            bar.tasks[task].total = None if status.done is None else 1.001
            bar.update(task, description=status.stage, completed=status.done or 0)

        yield report


def _best(score: float) -> str:
    return f"best so far {score:.5g}"
