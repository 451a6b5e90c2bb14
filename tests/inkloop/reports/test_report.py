"""The report, as a browser shows it."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from browser import DESKTOP, HIDDEN_FIGURES, LAYOUT_FAULTS, PHONE, chromium, opened
from random_models import controller_of, random_controller, random_tree

import inkloop
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, read_model, write_model
from inkloop.trainer.controller.chain import Chain, in_units
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.controller.regression import evaluate
from inkloop.trainer.controller.signals import Signal
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.politree.tree import Politree

NAMES = [
    "</script><img src=x onerror=alert(1)>",
    "$\\frac{a$ \"b\" 'c' &amp; {{7*7}}",
    "温度 حرارة ταχύτητα",
    "]]><!--\x1b\x00 " + "W" * 150,
]
HIL = {"passed": True, "board": "sim-m0", "port": "p", "vectors": 12345, "mismatches": 0}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def model_of(controller, **origin):
    return make_model(controller, lower(controller), Origin(learner="test", **origin))


def check_page(page, events, path):
    for width in DESKTOP, PHONE:
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(LAYOUT_FAULTS) == []
        assert page.evaluate(HIDDEN_FIGURES) == []
    assert page.locator(".rule").count() > 0
    assert events == []
    assert path.stat().st_size < 2_000_000


@pytest.mark.parametrize(
    ("plant", "options", "own"),
    [
        (
            "pendulum",
            {"learner": "rlids", "steps": 60_000},
            {"Step responses", "Planes", "Reward-penalty plane", "Rewards and penalties"},
        ),
        (
            "khepera-obstacle",
            {"policy": "politree", "steps": 300_000},
            {"Episodes", "Paths in the arena", "Partition", "Tree"},
        ),
    ],
)
def test_a_trained_models_report_opens_cleanly_offline(plant, options, own, browser, tmp_path):
    trained = inkloop.train(plant, workers=1, **options)
    path = inkloop.report(trained.model, tmp_path / "report.html").path
    with opened(browser, path) as (page, events):
        check_page(page, events, path)
        shared = {"Control surface", "Learning curve", "Before and after learning"}
        assert own | shared <= set(page.locator("h2").all_inner_texts())
        assert page.evaluate("document.images[0].naturalWidth") > 0
        verdict = page.inner_text("#verdict")
    assert f"{trained.return_mean:.5g}" in verdict
    assert f"{trained.linear_return_mean:.5g}" in verdict
    assert f"{trained.worst_cycles:,}" in verdict and f"{trained.flash_bytes:,} bytes" in verdict


def test_the_browser_checks_notice_a_bad_page(browser, tmp_path):
    path = tmp_path / "bad.html"
    texts = (
        '<text x="5" y="20">one</text><text x="9" y="22">two</text><text x="-9" y="60">cut</text>'
    )
    path.write_text(f'<img src="a.png"><script>x()</script><p class="panels"><svg>{texts}</svg>')
    with opened(browser, path) as (page, events):
        faults = page.evaluate(LAYOUT_FAULTS)
    assert {"pageerror", "request"} <= {event.partition(":")[0] for event in events}
    assert {"two overlaps one", "cut is cut off"} < set(faults) and "no unit" in faults[0]


@pytest.mark.parametrize(
    ("family", "inputs"), [(Planes, 1), (Politree, 1), (Planes, 2), (Politree, 4), (Politree, 8)]
)
def test_names_stay_text_and_fit_their_panels(family, inputs, browser, tmp_path):
    ranges = [(-0.001, 0.001), (101_300, 101_350), (0, 3e6), (-1, 1)]
    signals = [
        Signal(name=NAMES[i % 4] + "'" * (i // 4), unit=NAMES[~i % 4], low=low, high=high)
        for i, (low, high) in enumerate((2 * ranges)[:inputs])
    ]
    output = Signal(name=NAMES[1], unit="$x$", low=-2500, high=2500)
    drawn = controller_of(family.simplest(inputs))
    model = model_of(replace(drawn, chain=Chain(inputs=signals, outputs=[output])))
    write_model(model, source := tmp_path / "<b>&.json")
    path = inkloop.report(source, tmp_path / "report.html").path
    with opened(browser, path) as (page, events):
        check_page(page, events, path)
        assert page.inner_text("h1") == "<b>&"
        assert page.inner_text("#sliders").startswith(NAMES[0])
        assert all(s.name in page.inner_text("#chain") for s in signals[:3])
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
        labels = page.locator("svg text").all_text_contents()
    assert any(text.startswith("</script><img") for text in labels)
    assert any(text.startswith("$\\frac{a$ \"b\" 'c'") and "($x$)" in text for text in labels)


@pytest.mark.parametrize(
    "structure",
    [
        Planes(sets=(3, 2), knots=(4, 2), shape="gaussian", zoom=0.5, trust=np.linspace(0, 1, 14)),
        Planes(sets=(3, 1), knots=(0, 5)),
        random_tree(np.random.default_rng(0), 2, cells=3, shape="sigmoid", slope=5, cut=0.05),
        random_controller(1).policy.structure,
    ],
)
def test_the_rule_viewer_gives_the_policys_output(structure, browser, tmp_path):
    controller = controller_of(structure, size=1.5)
    features = np.random.default_rng(0).uniform(-1, 1, (100, structure.features))
    wanted = evaluate(controller.policy, features)
    path = inkloop.report(model_of(controller), tmp_path / "report.html").path
    with opened(browser, path) as (page, _):
        points = in_units(controller.chain.inputs, features).tolist()
        found = page.evaluate("(points) => points.map((p) => fire(p).outputs)", points)
        assert np.array(found) == pytest.approx(wanted, abs=1e-6)
        for box, value in zip(page.get_by_role("textbox").all(), points[0], strict=True):
            box.fill(f"{value:.6f}".rstrip("0"))
        assert float(page.inner_text("#result").split()[2]) == pytest.approx(wanted[0], abs=1e-3)


@pytest.mark.parametrize(
    "structure",
    [
        Planes(sets=(127, 1), knots=(0, 129)),
        random_tree(np.random.default_rng(0), 2, cells=1024, splits=2),
    ],
)
def test_a_huge_policy_keeps_the_report_under_2_mb_with_every_rule(structure, browser, tmp_path):
    largest = controller_of(structure, outputs=2)
    small = controller_of(Planes.simplest(2), outputs=2)
    model = make_model(largest, lower(small), Origin(learner="test"))
    result = inkloop.report(model, tmp_path / "report.html")
    assert result.path.stat().st_size < 2_000_000
    with opened(browser, result.path, PHONE) as (page, _):
        numbers = page.locator("#words b").all_text_contents()
        assert numbers == [str(n + 1) for n in range(result.rules)]
        page.locator("#words summary", has_text=re.compile(f" {result.rules}$")).click()
        assert page.locator("#words b").last.is_visible()
        assert page.evaluate(LAYOUT_FAULTS) == []


def test_a_replaced_program_is_scored_again(pendulum_file, tmp_path):
    model = read_model(pendulum_file)
    assert model.origin.scores.return_mean > 5 * model.origin.scores.idle_return_mean
    idle = lower(idle_controller(model.chain, model.structure))
    result = inkloop.report(make_model(model.controller, idle, model.origin), tmp_path / "r.html")
    assert result.return_mean == pytest.approx(model.origin.scores.idle_return_mean, rel=0.01)
    assert "misses the plant's goal" in result.headline


def test_a_model_file_cannot_start_code_or_need_its_plant(tmp_path, monkeypatch):
    (tmp_path / "uninvited.py").write_text("raise SystemExit('this ran')")
    monkeypatch.syspath_prepend(tmp_path)
    for plant, note in {"gym:uninvited:Env-v0": "add --plant", "gone.toml": "gone.toml"}.items():
        model = model_of(controller_of(Planes.simplest(1)), plant=plant)
        result = inkloop.report(model, tmp_path / "report.html")
        assert note in result.notes[0] and result.return_mean is None
    with pytest.raises(inkloop.InkloopError, match=r"gone\.toml"):
        inkloop.report(model, tmp_path / "report.html", plant="gone.toml")


def test_the_hil_result_is_shown_and_the_page_repeats(cli, tmp_path):
    write_model(model := model_of(controller_of(Planes.simplest(1))), tmp_path / "m.json")
    failed = json.dumps(HIL | {"hash": model.hash, "passed": False, "mismatches": 7})
    pages = set()
    for encoding in "utf-8", "utf-16":
        (tmp_path / "hil.json").write_text(failed, encoding=encoding)
        result = cli("report", "m.json", "-o", "r.html", "--hil", "hil.json")
        assert "FAILED its checks on sim-m0" in result.stdout
        assert result.stdout.rstrip().endswith((tmp_path / "r.html").as_uri())
        pages.add((tmp_path / "r.html").read_text(encoding="utf-8"))
    (page,) = pages
    assert "7 mismatches in 12,345 vectors" in page
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("report m.json -o m.json", "end its name in .html"),
        ("report m.json -o r.html --hil other.json", "run inkloop hil again"),
        ("report m.json -o r.html --hil m.json", "not the result of a finished hil run"),
        ("report m.json -o r.html --hil none.json", "No such file"),
        ("report m.json -o r.html --plant pendulum", "name a plant that matches"),
        ("draw m.json surfce -o a.png", "did you mean surface"),
        ("draw m.json tree -o a.png", "unknown ids picture 'tree'"),
        ("draw m.json critic -o a.png", "--learner rlids"),
        ("draw m.json animation -o a.png", ".gif"),
        ("draw m.json animation -o a.gif", "needs a built-in plant"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(words, message, cli, tmp_path):
    write_model(model_of(controller_of(Planes.simplest(1))), tmp_path / "m.json")
    (tmp_path / "other.json").write_text(json.dumps(HIL | {"hash": "00000000"}))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli(*words.split())
    assert result.exit_code == 2 and message in result.stderr.splitlines()[-1]
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
