"""The guard on logs of real heaters, as they are and with the sensor frozen.

    python bench/guard_logs.py LOGS

Each log is replayed through the guard of a model that was identified from it, and its first heater
through that of examples/heater.toml. The logs are the two from APMonitor/arduino that
docs/identify.md names.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tomli_w
from numpy.typing import NDArray

import inkloop

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/heater.toml"
SENSOR = {"range": [-50, 280], "counts": [0, 1023], "valid": [0, 120]}
HEATER = {"range": [0, 100], "counts": [0, 255]}
Table = NDArray[np.float64]


def heater_logs(logs: Path) -> Iterator[tuple[str, Table, Table]]:
    """Each log's name, temperatures in °C and drives in percent. A row takes about a second."""
    step = np.loadtxt(logs / "tclab_step_no_header.csv", delimiter=",")
    yield "tclab_step_no_header.csv", step[:, 2:] - 273.15, step[:, 1:2]
    both = np.loadtxt(logs / "tclab_two_heaters.txt", delimiter=",", skiprows=1)
    yield "tclab_two_heaters.txt", both[:, 3:5], both[:, 1:3]


def identified(readings: Table, drives: Table, folder: Path) -> Path:
    sensors, heaters = ([f"{stem}{n}" for n in range(drives.shape[1])] for stem in "TQ")
    rig = {
        "period": 1.0,
        "inputs": dict.fromkeys(sensors, SENSOR),
        "outputs": dict.fromkeys(heaters, HEATER),
        "set_points": {name: {"range": [35, 45]} for name in sensors},
    }
    (folder / "rig.toml").write_text(tomli_w.dumps(rig))
    rows, header = np.c_[np.arange(len(drives)), readings, drives], ["time", *sensors, *heaters]
    np.savetxt(folder / "log.csv", rows, "%.3f", ",", header=",".join(header), comments="")
    inkloop.identify(folder / "log.csv", folder / "found.toml", plant=folder / "rig.toml")
    return folder / "found.toml"


def replay(plant: Path, readings: Table, drives: Table) -> tuple[int | None, int | None]:
    """The row of the first trip, and the rows to a trip if the first sensor never changes."""
    controller, frozen = inkloop.load(inkloop.train(plant, workers=1).model), readings.copy()
    frozen[:, 0] = frozen[0, 0]
    trips = []
    for rows in (readings, frozen):
        controller.reset()
        trips.append(next(iter(np.flatnonzero(controller.guard(rows, drives))), None))
    return trips[0], trips[1] and trips[1] - np.flatnonzero(drives[:, 0])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logs", type=Path, help="the folder that holds them")
    print("| Log | Rows | Plant | False trip at row | Frozen: seconds from heating to a trip |")
    print("|---" * 5 + "|")
    for name, readings, drives in heater_logs(parser.parse_args().logs):
        with tempfile.TemporaryDirectory() as folder:
            own = replay(identified(readings, drives, Path(folder)), readings, drives)
        example = replay(EXAMPLE, readings[:, :1], drives[:, :1])
        for plant, (false, frozen) in (("identified", own), ("the example", example)):
            print(f"| {name} | {len(drives)} | {plant} | {false or 'none'} | {frozen} |")


if __name__ == "__main__":
    main()
