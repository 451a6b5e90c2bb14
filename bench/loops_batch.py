"""The fixed loops: 133 after Åström and Hägglund's batch (2004), and 36 of kinds that it lacks."""

from collections.abc import Iterator

from loops_plant import INTEGRATOR, Loop
from loops_shape import Process, dressed, lags, resonance

TIMES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.3, 1.5, 2, 4, 6, 8, 10, 20, 50, 100, 200, 500)
DELAYS = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
TENTHS = tuple(n / 10 for n in range(1, 12))
FALL = ((1.0, -1.0),)


def batch() -> list[Loop]:
    return [*_classic(), *_added()]


def _loop(kind: str, label: str, process: Process, **options: float) -> Loop:
    return dressed(f"{kind}-{label}", kind, process, **options)


def _classic() -> Iterator[Loop]:
    for time in (*TIMES, 1000):
        yield _loop("lag", f"T{time}", Process(lags(time), 1))
    for time in (0.01, *TIMES):
        yield _loop("double", f"T{time}", Process(lags(time, time), 1))
    for time in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 2, 5, 10):
        yield _loop("triple", f"T{time}", Process(lags(1, time, time)))
    for order in range(3, 9):
        yield _loop("order", f"n{order}", Process(lags(*[1] * order)))
    for ratio in TENTHS[:9]:
        yield _loop("ladder", f"a{ratio}", Process(lags(1, ratio, ratio**2, ratio**3)))
    for delay in DELAYS:
        yield _loop("integrator", f"L{delay}", Process((INTEGRATOR, *lags(1 - delay)), delay))
    for time in (1, 2, 5, 10):
        for delay in DELAYS:
            yield _loop("mixed", f"T{time}-L{delay}", Process(lags(time, 1 - delay), delay))
    for zero in TENTHS:
        yield _loop("inverse", f"a{zero}", Process(lags(1, 1, 1), zeros=lags(-zero)))
    for time in TENTHS[:10]:
        yield _loop("complex", f"T{time}", Process(lags(1) + resonance(time, 0.7)))


def _added() -> Iterator[Loop]:
    for damping in (0.05, 0.1, 0.2, 0.35):
        swing = resonance(1, damping)
        yield _loop("resonant", f"z{damping}", Process(swing, 0.1))
        yield _loop("resonant", f"z{damping}-lag", Process(swing + lags(0.5), 0.3))
    for delay, time in (
        *((delay, 0) for delay in (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)),
        *((0.02, 0.1), (0.1, 0.1), (0.05, 0.3)),
    ):
        yield _loop("unstable", f"L{delay}-T{time}", Process(FALL + lags(time), delay))
    for label, process in {
        "lag": Process(lags(1)),
        "heater": Process(lags(7, 1)),
        "hot-end": Process(lags(30, 1), 0.5),
        "oven": Process(lags(10, 2), 1),
        "pipe": Process(lags(0.5), 1),
        "tanks": Process(lags(1, 1, 1)),
        "shower": Process(lags(2), 1),
        "spring": Process(resonance(1, 0.4), 0.1),
    }.items():
        yield _loop("one-sided", label, process, one_sided=True)
    for label, process, all_periods in (
        ("lag", Process(lags(1), 0.05), (10, 1000, 10_000, 100_000)),
        ("double", Process(lags(1, 0.3)), (10, 20, 3000, 100_000)),
        ("delay", Process(lags(1), 0.5), (20, 10_000)),
    ):
        for periods in all_periods:
            yield _loop("period", f"{label}-{periods}", process, periods=periods)
