"""inkloop's defaults against an optimised PID, in a simulator that shares no code with training.

    python bench/loops.py               the fixed loops: IAE over the PID's, and whether they settle
    python bench/loops.py --rivals      the PIDs alone, which fills their cache in build/loops
    python bench/loops.py --floor       what a perfect model could reach within the drive's limits
    python bench/loops.py --random 100  random descriptions: whether goal_met can be believed

The controller that is judged is the exported C, compiled with gcc. loops_judge.py has the scenario
and the rules. A column that says whether a loop settles gives the reason if it does not.
"""

import argparse
import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import loops_report as report
from joblib import Parallel, delayed
from loops_batch import batch
from loops_bound import floor
from loops_random import random_loop
from loops_trial import audit, race, rival_alone
from threadpoolctl import threadpool_limits


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--random", type=_positive, metavar="N", help="judge N random descriptions")
    part.add_argument("--rivals", action="store_true", help="tune and judge only the PIDs")
    part.add_argument("--floor", action="store_true", help="find the least set-point error")
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of a loop's name")
    parser.add_argument("--every", type=_positive, default=1, metavar="N", help="each N-th loop")
    parser.add_argument("--jobs", type=_positive, default=1, metavar="N", help="processes")
    parser.add_argument("--seed", type=int, default=0, help="of training and of --random")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep descriptions and models")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every result")
    options = parser.parse_args()

    seed, keep = options.seed, options.keep
    loops = [random_loop(n, seed) for n in range(options.random)] if options.random else batch()
    loops = [loop for loop in loops if options.only in loop.name][:: options.every]
    if not loops:
        parser.error(f"no loop has {options.only!r} in its name")
    if options.random:
        trial = partial(audit, seed=seed, keep=keep)
        head, line, summary = report.AUDIT_HEAD, report.audit_line, report.audit_summary
    elif options.floor:
        trial, head, line, summary = (
            floor,
            report.FLOOR_HEAD,
            report.floor_line,
            report.floor_summary,
        )
    elif options.rivals:
        trial = rival_alone
        head, line, summary = report.RIVAL_HEAD, report.rival_line, report.rival_summary
    else:
        trial = partial(race, seed=seed, keep=keep)
        head, line, summary = report.RACE_HEAD, report.race_line, report.race_summary
    for folder in filter(None, (keep, options.json and options.json.parent)):
        folder.mkdir(parents=True, exist_ok=True)

    print(head)
    results = []
    with threadpool_limits(1):
        for result in Parallel(options.jobs, return_as="generator")(map(delayed(trial), loops)):
            print(line(result), flush=True)
            results.append(result)
            if options.json:
                options.json.write_text(json.dumps([asdict(each) for each in results], indent=1))
    print("", *summary(results), sep="\n")


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


if __name__ == "__main__":
    main()
