"""The exported guard on healthy and broken rigs, in a simulator that shares no code with training.

    python bench/guard.py
    python bench/guard.py --rigs hot_end --kinds frozen,detached --healthy 0 --verbose

Healthy runs have parameters off by up to 20%, and up to three times the declared load:

    False trips        the guard reported a frozen sensor, a stall or a runaway
    ..., lost anyway   likewise, but without the guard a reading would have left `valid`
    Lost               a reading left `valid`

Runs with a fault are within the description's own spread and load:

    Caught             it tripped, and no true value left `valid`
    Late               it tripped, but one did
    Unstoppable        likewise, and one also does if the power is cut at the moment of the fault
    Harmless           no trip; inside `valid`, and within one set-point range's width of the
                       target or no further from it than without the fault
    Missed             no trip, and not harmless
    Before the fault   it tripped while it was still healthy
"""

import argparse
import hashlib
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from guard_plant import Rig, equations, read
from guard_sim import compiled
from guard_trial import KINDS, Outcome, Result, Subject, broken, cases, healthy
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import inkloop

ROOT = Path(__file__).resolve().parent.parent
# About how many seconds each rig needs to settle from a cold start. Runs are scaled by it.
TIMES = {
    "heater": 400, "motor": 1, "ball_beam": 4, "robot": 4,
    "conveyor": 1, "two_heaters": 80, "uno_heater": 400, "small_heater": 40, "fast_hot_end": 40,
    "hot_end": 150, "radiant_hot_end": 150, "heated_bed": 500, "bath": 1200, "relay": 5000,
    "peltier": 80, "cooler": 400, "coupled_heaters": 400, "pipe": 200, "surge_tank": 150,
    "draining_tank": 300, "pressure": 6, "fan": 6, "led": 3, "servo": 1, "turntable": 2,
    "spring": 1.5, "maglev": 0.4, "buck": 0.006,
}  # fmt: skip
SHAFTS = dict.fromkeys(("motor", "conveyor", "servo", "turntable"), "position") | {"fan": "speed"}
HOT_ENDS = "hot_end", "radiant_hot_end", "fast_hot_end"
THERMISTOR_KINDS = "frozen", "frozen_anywhere", "frozen_near", "detached"
HEALTHY = Outcome.CLEAN, Outcome.FALSE_TRIP, Outcome.DOOMED, Outcome.LOST
BROKEN = tuple(each for each in Outcome if each not in HEALTHY)
FAILURES = Outcome.FALSE_TRIP, Outcome.DOOMED, Outcome.LATE, Outcome.MISSED, Outcome.EARLY


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--healthy", type=int, default=10_000, metavar="N", help="runs, over all the chosen rigs")
    add("--faults", type=int, default=20, metavar="N", help="runs for each rig, signal and kind")
    add("--rigs", default=",".join(TIMES), metavar="A,B", help=", ".join(TIMES))
    add("--kinds", default=",".join(KINDS), metavar="A,B", help=", ".join(KINDS))
    add("--models", type=Path, default=ROOT / "build/guard", metavar="DIR", help="holds RIG.json")
    add("--retrain", action="store_true", help="replace the models in that folder")
    add("--cycles", action="store_true", help="also check and time each guard on sim-uno")
    add("--seed", type=int, default=0, help="of the runs")
    add("--jobs", type=int, default=1, metavar="N", help="processes")
    add("--verbose", action="count", default=0, help="list failures; twice for more runs")
    options = parser.parse_args()
    names, kinds = options.rigs.split(","), options.kinds.split(",")
    if unknown := (set(names) - set(TIMES)) | (set(kinds) - set(KINDS)):
        parser.error(f"no such rig or kind: {', '.join(sorted(unknown))}")

    shares = np.array_split(range(options.healthy), len(names))
    jobs = (delayed(_trial)(n, len(s), kinds, options) for n, s in zip(names, shares, strict=True))
    listed = ((), FAILURES, set(Outcome) - {Outcome.CLEAN, Outcome.CAUGHT})[min(options.verbose, 2)]
    results = []
    with threadpool_limits(1):
        for batch in Parallel(options.jobs, return_as="generator")(jobs):
            results += batch
            for each in batch:
                if each.outcome in listed:
                    print(f"- {each.outcome}: {each.rig}, {each.kind}: {each.story}", flush=True)

    _counts("Rig", {n: [r for r in results if r.rig == n] for n in names}, HEALTHY + BROKEN)
    _counts("Fault", {k: [r for r in results if r.kind == k] for k in kinds}, BROKEN)
    _reactions(results)
    if options.cycles:
        rows = Parallel(options.jobs)(delayed(_on_uno)(name, options.models) for name in names)
        _table(("On an Uno", "Monitors", "Worst cycles", "Mismatches"), rows)


def _trial(name: str, runs: int, kinds: list[str], options: argparse.Namespace) -> list[Result]:
    own = ROOT / "bench/guard_rigs" / f"{name}.toml"
    rig = read(own if own.exists() else ROOT / "examples" / own.name)
    program = compiled(_model(rig, options.models, options.retrain), rig.path)
    subject = Subject(name, rig, TIMES[name], SHAFTS.get(name), (*equations(rig), *program))
    return [healthy(subject, options.seed, number) for number in range(runs)] + [
        broken(subject, kind, signal, options.seed, number)
        for kind, signal in cases(subject)
        for number in range(options.faults if kind in kinds else 0)
    ]


def _model(rig: Rig, folder: Path, retrain: bool) -> Path:
    """RIG.key says which text a model was trained from. A model without one is used as it is."""
    model, key = (folder / f"{rig.path.stem}{suffix}" for suffix in (".json", ".key"))
    text = rig.path.read_bytes()
    if "function" in rig.dynamics:
        text += rig.path.with_name(rig.dynamics["function"].split(":")[0]).read_bytes()
    digest = hashlib.sha256(text).hexdigest()
    if retrain or not model.exists() or (key.exists() and key.read_text() != digest):
        print(f"training {rig.path.stem}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        model.unlink(missing_ok=True)
        if not inkloop.train(rig.path, model, workers=1).goal_met:
            print(f"warning: {rig.path.stem} missed its goal", file=sys.stderr)
        key.write_text(digest)
    return model


def _on_uno(name: str, folder: Path) -> tuple[object, ...]:
    model = inkloop.load(folder / f"{name}.json").model
    checked = inkloop.hil(model, "sim-uno", checks=["guard"])
    return name, len(model.program.guard), checked.worst_guard_cycles, checked.mismatches


def _counts(title: str, groups: dict[str, list[Result]], outcomes: tuple[Outcome, ...]) -> None:
    counts = {name: Counter(each.outcome for each in group) for name, group in groups.items()}
    counts["**All**"] = sum(counts.values(), Counter())
    rows = [(name, *(count[each] for each in outcomes)) for name, count in counts.items() if count]
    _table((title, *outcomes), rows)


def _reactions(results: list[Result]) -> None:
    rows = []
    for name in HOT_ENDS:
        runs = (each for each in results if each.rig == name and each.kind in THERMISTOR_KINDS)
        if times := [each.reaction for each in runs if each.reaction is not None]:
            figures = np.median(times, axis=0)[0], *np.max(times, axis=0)
            rows.append((name, len(times), *(f"{each:.1f}" for each in figures)))
    _table(("Full power to trip", "Runs", "Median, s", "Worst, s", "Most at full power, s"), rows)


def _table(head: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:
    if rows:
        print(f"\n| {' | '.join(head)} |\n{'|---' * len(head)}|")
        print("\n".join(f"| {' | '.join(map(str, row))} |" for row in rows))


if __name__ == "__main__":
    main()
