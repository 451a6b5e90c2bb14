"""Phrases that several commands print."""

from typing import TYPE_CHECKING

from inkloop.base.text import counted

if TYPE_CHECKING:
    from inkloop.api.eval import Evaluation
    from inkloop.trainer.evaluation.response import Response


def size(rules: int, cells: int | None) -> str:
    counts = {"cell": cells, "rule": rules}
    return ", ".join(counted(n, kind) for kind, n in counts.items() if n is not None)


def score_line(mean: float, interval: tuple[float, float] | None, success: float | None) -> str:
    line = f"return {mean:.5g}"
    if interval is not None:
        line += f" (95%: {interval[0]:.5g} to {interval[1]:.5g})"
    return line if success is None else f"{line}, success {success:.1%}"


def response_rows(response: "Response") -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (f"step of {response.signal}", "rise", "overshoot", "settling", "steady error")
    ]
    for label, figures in (
        (f"from {response.start:g} {response.unit}", response.nominal),
        (f"worst of {response.starts} starts", response.worst),
    ):
        rise, settling = (
            "never" if time is None else f"{time:.3g} s"
            for time in (figures.rise_s, figures.settling_s)
        )
        overshoot, steady = f"{figures.overshoot_pct:.2f}%", f"{figures.steady_error_pct:.2f}%"
        rows.append((label, rise, overshoot, settling, steady))
    return rows


def response_table(response: "Response") -> str:
    header, *body = response_rows(response)
    rows = [header, *((f"  {label}", *cells) for label, *cells in body)]
    lines = [f"{label:<22}" + "".join(f"{cell:>14}" for cell in cells) for label, *cells in rows]
    if response.failures:
        lines.append(f"  the plant failed from {response.failures} of those starts")
    return "\n".join(lines)


def margins_table(result: "Evaluation") -> str | None:
    if result.margins is None or result.pid is None:
        return None
    rows = [("", "return", "extra delay", "gain")]
    for label, each, found in (
        ("this model", result, result.margins),
        ("tuned PID", result.pid, result.pid.margins),
    ):
        delay = gain = "none"
        if found and found.gain is not None:
            delay = f"{found.delay_s:.3g} s" + "+" * found.delay_capped
            gain = "×{:.2g} to ×{:.2g}".format(*found.gain)
        rows.append((f"  {label}", f"{each.return_mean:.4g}", delay, gain))
    return "\n".join(f"{label:<14}" + "".join(f"{c:>16}" for c in cells) for label, *cells in rows)


def timing_line(overruns: int, longest: float) -> str:
    return f"{overruns:,} overruns, and the longest step took {1000 * longest:.3g} ms"
