"""The report on a phone: its tables, its failed episodes and its rule viewer."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browser import HIDDEN_FIGURES, LAYOUT_FAULTS, chromium, opened
from circle_models import swing_up
from random_models import controller_of
from scored_models import mixed_controller

import inkloop
from inkloop.codegen.lower.lowering import lower
from inkloop.codegen.model import Origin, make_model, read_model, write_model
from inkloop.reports import behaviour
from inkloop.reports.page import _environment
from inkloop.reports.subject import Subject, failed
from inkloop.trainer.controller.controller import idle_controller
from inkloop.trainer.ids.planes import Planes
from inkloop.trainer.kernel import DIVERGED, ENDED, FAILED, SUCCEEDED, TIMED_OUT
from inkloop.trainer.plants import open_plant
from inkloop.trainer.politree.tree import Politree
from inkloop.trainer.rollout import STATUS, Outcomes

ROOT = Path(__file__).parents[3]
MOTOR = ROOT / "tests/models/format-1/chain-motor.json"
ROBOT = ROOT / "tests/models/format-1/chain-robot.json"
PENDULUM = ROOT / "examples/regression/pendulum.json"
WIDTH = 390
CELLS = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.innerText))"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    """Two inputs from -1 to 1, and 24 wide rules."""
    controller = controller_of(Planes(sets=(12, 12), knots=(3, 3), shape="gaussian"))
    model = make_model(controller, lower(controller), Origin(learner="test"))
    return inkloop.report(model, tmp_path_factory.mktemp("viewer") / "r.html").path


@pytest.mark.parametrize("model", [PENDULUM, ROBOT])
def test_no_figure_is_hidden_on_a_phone(model, browser, tmp_path):
    path = inkloop.report(model, tmp_path / "r.html").path
    with opened(browser, path, WIDTH) as (page, events):
        assert page.evaluate(HIDDEN_FIGURES) == page.evaluate(LAYOUT_FAULTS) == events == []
        steps = page.locator("#verdict tr").evaluate_all(CELLS)
    assert [len(row) for row in steps] == ([5, 5, 5] if model == PENDULUM else [])


def test_a_table_of_five_wide_columns_fits_a_phone(browser, tmp_path):
    rows = [["<b>" + "long" * 20, "overshoot", "settling", "steady error", "rise"]]
    rows += [["worst of 20 starts", "-1.2345e-05", "12345.67%", "1,234,567", "0.000123 s"]] * 8
    source = '{% from "table.html.j2" import table %}<!doctype html>'
    source += '<style>{% include "report.css" %}</style>{{ table(rows) }}'
    (path := tmp_path / "t.html").write_text(_environment().from_string(source).render(rows=rows))
    with opened(browser, path, WIDTH) as (page, _):
        assert page.evaluate(HIDDEN_FIGURES) == []
        assert page.locator("tr").evaluate_all(CELLS) == rows
        page.add_style_tag(content="table { font-size: 2rem }")
        assert "1,234,567 is off the screen" in page.evaluate(HIDDEN_FIGURES)


@pytest.mark.parametrize("model", [MOTOR, swing_up(), swing_up(shape="gaussian")])
def test_the_chain_and_the_words_are_those_that_explain_gives(model, browser, cli, tmp_path):
    linear = model == MOTOR
    if not linear:
        made = make_model(model, lower(model), Origin(learner="test"))
        write_model(made, model := tmp_path / "m.json")
    printed = " ".join(cli("explain", str(model)).stdout.split())
    with opened(browser, inkloop.report(model, tmp_path / "r.html").path, WIDTH) as (page, _):
        text, signals = page.inner_text("#chain"), page.locator("#chain tr").evaluate_all(CELLS)
        words = page.locator("#words .law, #words details > div").all_inner_texts()
        assert page.evaluate(HIDDEN_FIGURES) == page.evaluate(LAYOUT_FAULTS) == []
    chain = inkloop.explain(model).chain
    assert chain and all(line in text for line in chain)
    assert "×" in words[0] and all(" ".join(each.split()) in printed for each in words)
    if linear:
        assert "every 0.01 s" in text and ["position", "input", "from -4 to 4 turn"] in signals


@pytest.mark.parametrize("task", ["hold", "reach", None])
@pytest.mark.parametrize("status", [FAILED, SUCCEEDED, ENDED, TIMED_OUT, DIVERGED])
def test_an_episode_fails_as_the_success_rate_says(task, status):
    plant = replace(open_plant("pendulum"), task=task)
    outcomes = Outcomes(np.array([[0, plant.horizon, status, 0]]))
    assert failed(plant, outcomes) == [outcomes.success_rate(plant) == 0]


def test_an_episode_that_was_not_watched_to_its_end_has_not_failed():
    plant = open_plant("mountain-car")
    assert failed(plant, Outcomes(np.array([[0, plant.horizon - 1, TIMED_OUT, 0]]))) == [False]


@pytest.mark.parametrize(
    ("model", "plant", "changes", "shown"),
    [
        (PENDULUM, "pendulum", {}, 7),
        (PENDULUM, "pendulum", {"nominal_start": ()}, 6),
        (MOTOR, str(ROOT / "examples/motor.toml"), {"task": "hold"}, 1),
    ],
)
def test_the_only_failure_is_shown_though_it_came_last(model, plant, changes, shown):
    subject = Subject(read_model(model), replace(open_plant(plant), **changes))
    subject.run.outcomes.table[:, STATUS] = [TIMED_OUT] * 11 + [ENDED]
    assert f"1 of the {shown} shown failed" in behaviour.response(subject).caption


def test_failed_episodes_are_orange_and_end_in_a_cross(browser, tmp_path):
    model = read_model(PENDULUM)
    idle = lower(idle_controller(model.chain, model.structure))
    result = inkloop.report(make_model(model.controller, idle, model.origin), tmp_path / "r.html")
    with opened(browser, result.path, WIDTH) as (page, _):
        section = page.locator("section", has_text="Step responses")
        assert "6 of the 6 shown failed" in section.inner_text()
        panel = section.locator("svg").first
        assert panel.locator("g[clip-path] > use[style*='#d55e00']").count() == 6
        assert panel.locator("path[clip-path][style*='#d55e00']").count() == 6
        assert page.evaluate(LAYOUT_FAULTS) == []


def test_a_typed_value_and_its_slider_stay_in_step(viewer, browser):
    with opened(browser, viewer, WIDTH) as (page, events):
        box, slider = page.get_by_role("textbox").first, page.get_by_role("slider").first
        for typed, value, note in [
            ("0,25", "0.25", ""),
            (" −5e-1 ", "-0.5", ""),
            ("7", "1", "The range is -1 to 1"),
            ("1,2,3", "1", "not a number"),
            ("", "1", "not a number"),
            ("-1e999", "-1", "The range is -1 to 1"),
        ]:
            box.fill(typed)
            box.press("Enter")
            assert box.input_value() == slider.input_value() == value
            said = page.locator("#sliders small").first.inner_text()
            assert note in said and bool(note) == bool(said)
        slider.press("ArrowRight")
        assert box.input_value() == slider.input_value() != "-1"
        assert events == []


def test_the_viewer_and_the_surface_show_the_levels_that_win(browser, tmp_path):
    controller = mixed_controller(Politree.simplest(2))
    model = make_model(controller, lower(controller), Origin(learner="test"))
    points = np.random.default_rng(0).uniform(-1, 1, (30, 2))
    wanted, subject = inkloop.load(model).step(points), Subject(model)
    drawn = np.column_stack([subject.output_in_units(points, o) for o in range(3)])
    assert drawn == pytest.approx(wanted, abs=1e-3)
    with opened(browser, inkloop.report(model, tmp_path / "r.html").path, WIDTH) as (page, events):
        found = page.evaluate("(points) => points.map((p) => fire(p).levels)", points.tolist())
        assert found == wanted[:, ::2].tolist()
        assert page.inner_text("#result").startswith("gear = ") and events == []


def test_the_viewer_reaches_every_rule(viewer, browser):
    with opened(browser, viewer, WIDTH) as (page, _):
        assert page.locator(".rule").count() == 8
        for summary in page.locator("#weaker summary:visible, #idle summary:visible").all():
            summary.click()
        page.locator(".rule").nth(23).wait_for()
        names = page.locator(".rule b").all_inner_texts()
    assert sorted(int(re.sub(r"\D", "", name)) for name in names) == list(range(1, 25))


def test_the_viewer_follows_sliders_that_the_browser_restores(viewer, browser):
    def state():
        page.wait_for_timeout(200)
        values = [field.input_value() for field in page.locator("input").all()]
        return values, page.inner_text("#result"), page.inner_text("#fired")

    with opened(browser, viewer, WIDTH) as (page, _):
        fresh = state()
        page.get_by_role("slider").first.fill("0.7")
        page.get_by_role("textbox").last.fill("-0.4")
        moved = state()
        page.goto("about:blank")
        page.go_back()
        assert state() == moved != fresh
        page.go_back()
        page.go_forward()
        assert state() == moved
        page.reload()
        assert state() in (fresh, moved)
