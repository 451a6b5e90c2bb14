"""`export` replaces what it wrote, and nothing else."""

import shutil
from pathlib import Path

import pytest
from stored_models import MODELS

import inkloop

FIRST, SECOND = (path for path in MODELS if path.stem in ("ids-planes", "ids-table"))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", ["c", "arduino", "platformio", "fll"])
@pytest.mark.parametrize("change", [lambda ours: "/* mine */", lambda ours: ours + "/* mine */"])
def test_a_file_that_the_user_wrote_or_edited_is_never_replaced(form, change):
    for path in inkloop.export(FIRST, "out", name="m", format=form).files:
        path.write_text(change(path.read_text()))
        before = contents()
        if "examples" in path.parts:
            result = inkloop.export(SECOND, "out", name="m", format=form)
            assert result.kept == (path,) and path.read_bytes() == before[path]
            assert result.hash in Path("out/src/m.h").read_text()
        else:
            with pytest.raises(inkloop.InkloopError, match=f"{path.name} was not written"):
                inkloop.export(SECOND, "out", name="m", format=form)
            assert contents() == before
        path.unlink()
        inkloop.export(FIRST, "out", name="m", format=form)


def test_its_own_files_are_replaced_after_git_has_changed_their_line_endings():
    for path in inkloop.export(FIRST, "out", name="m", format="arduino").files:
        path.write_text(path.read_text(), newline="\r\n")
    result = inkloop.export(SECOND, "out", name="m", format="arduino")
    assert not result.kept and result.hash in Path("out/src/m.h").read_text()


@pytest.mark.parametrize(
    "names", [("a-b", "a b"), ("a_b", "a-b"), ("角度", "速度"), ("Arm", "arm")]
)
def test_two_names_that_clean_to_one_do_not_replace_each_other(names):
    first, second = (
        shutil.copy(m, f"{n}.json") for m, n in zip((FIRST, SECOND), names, strict=True)
    )
    prefix = inkloop.export(first, "out").name
    before = contents()
    with pytest.raises(inkloop.InkloopError, match="--name"):
        inkloop.export(second, "out")
    inkloop.export(first, "out")
    assert contents() == before
    assert inkloop.export(second, "out", name=prefix).hash in Path(f"out/{prefix}.h").read_text()
