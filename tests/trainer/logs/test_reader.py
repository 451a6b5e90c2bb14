import os
from pathlib import Path

import numpy as np
import pytest

from inkloop import InkloopError
from inkloop.trainer.logs import reader as logs
from inkloop.trainer.logs.reader import read_log

CLEAN = "t,Angle,force\n0,0.5,-1.25\n1,-2,1e-3\n2,12.75,4\n"
VALUES = [[0.5, -1.25], [-2, 0.001], [12.75, 4]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "spaces": "  " + CLEAN.replace(",", "   "),
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "quoted decimal commas": "".join(
        ",".join(f'"{cell}"' for cell in line.split(";")) + "\n" for line in GERMAN.splitlines()
    ),
    "a comma and a space": CLEAN.replace(",", ", "),
    "a comma and a tab": CLEAN.replace(",", ",\t"),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "a title": "Run 3 of the rig\n\n" + CLEAN,
    "a padded title": "Run 3,,\n,,\n" + CLEAN,
    "settings above": "rate,50\ngain,2\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "comments": CLEAN.replace("\n1,", "\n# pushed it, twice\n1,"),
    "a repeated header": CLEAN.replace("\n1,", "\nt,Angle,force\n1,"),
    "a row of units": CLEAN.replace("force\n", "force\n(s),(rad),(N)\n"),
    "an unnamed index": CLEAN.removeprefix("t"),
    "a heading on two lines": CLEAN.replace("Angle", '"Angle\n(rad)"'),
    "a cell on two lines": CLEAN.replace("\n1,", '\n"paused,\n7,7",'),
    "a unit in full-width brackets": CLEAN.replace("Angle", "Angle\uff08rad\uff09"),
    "a typeset minus": CLEAN.replace("-1.25", "−1.25"),
    "text in another column": CLEAN.replace("\n1,", '\n"paused, then on",'),
}


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "log.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.fixture(params=[1, 500], ids=["by line", "whole"])
def chunks(request, monkeypatch):
    """After the first chunk, plain lines take a quicker way."""
    monkeypatch.setattr(logs, "CHUNK", request.param)


@pytest.mark.parametrize("columns", [["ANGLE", "Force"], [2, "3"]])
@pytest.mark.parametrize("way", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, chunks, way, columns):
    log = read_log(saved(tmp_path, SAVED[way]), columns)
    assert log.names == ("Angle", "force")
    assert log.values.tolist() == VALUES


@pytest.mark.parametrize("above", ["", "A run\n"])
def test_a_log_without_a_header_keeps_its_first_row(tmp_path, above):
    log = read_log(saved(tmp_path, above + CLEAN.partition("\n")[2]), [2, 3])
    assert (log.names, log.values.tolist()) == (("column_2", "column_3"), VALUES)


def test_units_and_timestamps_are_read(tmp_path, chunks):
    text = "When,Heat (°C)\n1970-01-02T00:00:00.25,3\n\n1970-01-02 01:00:01+01:00,4\n"
    log = read_log(saved(tmp_path, text), ["when", "heat"])
    assert (log.names, log.units) == (("When", "Heat"), ("", "°C"))
    assert log.values.tolist() == [[86400.25, 3], [86401, 4]]
    assert log.rows.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("Run\n\n" + CLEAN.replace("-2", "oops"), [2, 3], r"row 5, column 2 \(Angle\): 'oops'"),
        (CLEAN.replace("0.5", "nan"), [2, 3], r"row 2, column 2 \(Angle\): 'nan'"),
        (CLEAN.replace("0,0.5,-1.25", "NA,NA,NA"), [2, 3], "row 2, column 2"),
        (CLEAN.replace("0,0.5,-1.25", "0,x,y"), ["angle"], "row 2, column 2"),
        (CLEAN.replace("1,-2", "#N/A,-2"), [1, 3], "row 3, column 1"),
        (CLEAN + "3,1", [2, 3], "row 5, column 3 .* is empty"),
        (CLEAN.replace(".", ","), ["angle"], "row 2 has 5 cells"),
        (CLEAN.replace(".", ","), [2, 3], "row 2 has 5 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", [1, 2], "row 2 has 4 cells"),
        ("a\tb\n1,250\t3\n900\t4\n", [1, 2], "row 2, column 1 .* could group thousands"),
        ("a;b\n1.250;3\n0,5;4\n", [1, 2], "also has points"),
        ("a;b\n1;3\n1.250;3\n0,5;4\n", [1, 2], "also has points"),
        (CLEAN + "3,1,5,2\n", [2, 3], "row 5 has 4 cells"),
        ("t a b\n0 1 2\n1\t3 4\n", [2, 3], "row 3, column 3 .* is empty"),
        (CLEAN + "3,1,inf\n", [2, 3], "row 5, column 3"),
        ("a (m),a (s),a_1\n1,2,3\n", [1, 2, 3], "both be called 'a_1'"),
        ("1," * 1001, [1], "1,001 columns and the limit is 1,000"),
        (CLEAN + "1" * (2**16 + 1), [1], "line 5 is over 65,536 bytes"),
        (CLEAN, ["9" * 5000], "no column 999"),
        (CLEAN, ["angel"], "did you mean Angle"),
        (CLEAN, [4], "from 1 to 3"),
        (CLEAN, [0], "from 1 to 3"),
        (CLEAN, ["angle", 2], "chosen twice"),
        (CLEAN.replace("t,", "angle,"), ["ANGLE"], "columns 1 and 2"),
        ("1,2\n3,4\n", ["angle"], "no header"),
        ("a,b\n", ["a"], "no row of numbers"),
        ("", [1], "no row of numbers"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_log_is_refused_with_its_cause_and_place(tmp_path, chunks, text, columns, message):
    with pytest.raises(InkloopError, match=f"log.csv: .*{message}"):
        read_log(saved(tmp_path, text), columns)


def test_a_file_that_is_not_utf8_or_not_there_is_named(tmp_path):
    with pytest.raises(InkloopError, match="save it as CSV UTF-8"):
        read_log(saved(tmp_path, CLEAN, "utf-16"), [1])
    with pytest.raises(InkloopError, match=r"absent\.csv: No such file"):
        read_log(tmp_path / "absent.csv", [1])


def test_a_huge_file_a_pipe_and_a_device_are_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(5 * 10**9)
    os.mkfifo(tmp_path / "pipe.csv")
    for path, cause in (
        ("huge.csv", "over 500 MB"),
        ("pipe.csv", "a pipe"),
        ("/dev/zero", "device"),
    ):
        with pytest.raises(InkloopError, match=cause):
            read_log(tmp_path / path, [1])


def test_long_logs_are_read_exactly_up_to_the_limit(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(1000, 3)) * [1e-9, 1, 1e9]
    np.savetxt(tmp_path / "log.csv", values, delimiter=",")
    monkeypatch.setattr(logs, "CHUNK", 64)
    assert np.array_equal(read_log(tmp_path / "log.csv", [3, 1]).values, values[:, [2, 0]])
    monkeypatch.setattr(logs, "MAX_CELLS", 1999)
    with pytest.raises(InkloopError, match="over 1,999 cells"):
        read_log(tmp_path / "log.csv", [3, 1])


@pytest.mark.skipif(
    not Path(os.environ.get("INKLOOP_LOGS", "no such folder")).is_dir(),
    reason="set INKLOOP_LOGS to a folder of logs",
)
def test_real_logs_agree_with_numpy():
    folder = Path(os.environ["INKLOOP_LOGS"])
    paths = [
        p for p in folder.iterdir() if p.suffix in (".csv", ".txt") and "LICENSE" not in p.name
    ]
    assert paths
    for path in paths:
        expected = np.genfromtxt(path, delimiter=",")
        expected = expected[~np.isnan(expected).all(axis=1)]
        # A trailing comma, or a setting given in the first row alone, is no column of samples.
        (full,) = np.nonzero(~np.isnan(expected).any(axis=0))
        assert len(full) >= 2
        assert np.array_equal(read_log(path, (full + 1).tolist()).values, expected[:, full])
