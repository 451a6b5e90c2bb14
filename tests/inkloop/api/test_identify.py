import csv
import json
import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
from identify import PLANTS, Known, balanced, published, response, save, steps, synthetic
from scipy.integrate import solve_ivp

import inkloop
from inkloop.trainer.plants import open_plant
from inkloop.trainer.rigs.toml import read_rig

MOTOR, HEATER = PLANTS["motor speed"], PLANTS["heater"]
LOGS = Path(os.environ.get("INKLOOP_LOGS", "no such folder"))
needs_logs = pytest.mark.skipif(not LOGS.is_dir(), reason="set INKLOOP_LOGS to the published logs")

RIG = """
period = 0.01
[inputs.speed]
unit = "rpm"
range = [-250, 250]
counts = [0, 1023]
valid = [-240, 240]
[outputs.pwm]
range = [-255, 255]
counts = [-255, 255]
[set_points.speed]
range = [-100, 200]
[pins]
speed = { analog = "A0" }
"""
ARM = """
import math
def slope(angle, rate, torque, gain, weight, drag):
    return rate, gain * torque + weight * math.sin(angle) - drag * rate
"""
ARM_RIG = """
period = 0.01
inputs.angle.range = [-3, 3]
outputs.torque.range = [-9, 9]
[dynamics]
function = "arm.py:slope"
states = ["angle", "rate"]
[dynamics.parameters]
gain = { value = 1, bounds = [0.1, 100] }
weight = { value = 0, bounds = [-100, 100] }
drag = { value = 0.2, bounds = [0, 10] }
"""


@pytest.fixture
def found(tmp_path):
    def run(table, header="time,u,y", **options):
        columns = {} if "plant" in options else {"inputs": "u", "outputs": "y"}
        log = save(tmp_path / "log.csv", table, header)
        return inkloop.identify(log, tmp_path / "out" / "found.toml", **columns | options)

    return run


@pytest.fixture
def arm(tmp_path):
    (tmp_path / "arm.py").write_text(ARM)
    (tmp_path / "arm.toml").write_text(ARM_RIG)
    return tmp_path / "arm.toml"


@pytest.mark.parametrize("name", [name for name, plant in PLANTS.items() if not plant.load])
def test_it_finds_the_delay_the_dead_band_and_the_dynamics(found, name):
    plant = PLANTS[name]
    delay, band = 6.3 * plant.period, 0.22 * plant.commands[1]
    result = found(synthetic(plant, delay, band, seed=len(name)))
    assert result.delay_s == pytest.approx(delay, abs=plant.period)
    assert result.dead_band == pytest.approx(band, rel=0.1)
    assert min(result.fit_pct, result.holdout_fit_pct) > 95
    (path,) = read_rig(result.path).dynamics.transfer
    assert path.numerator == pytest.approx(plant.numerator, rel=0.03)
    assert path.denominator == pytest.approx(plant.denominator, rel=0.1)
    assert [told[:29] for told in result.warnings] == ["no valid range is given for y"]


def test_it_invents_no_dead_band_and_measures_the_noise(found):
    table = synthetic(HEATER, 0, 0, seed=1, noise=0)
    table[:, 2] += np.random.default_rng(0).normal(0, 0.2, len(table))
    result = found(table)
    assert result.dead_band == 0
    assert result.rig.inputs["y"].noise == pytest.approx(0.2, rel=0.1)
    assert result.rig.inputs["y"].rest == pytest.approx(21, abs=0.2)


def test_a_few_steps_are_enough(found):
    commands = np.repeat([0.0, 40, 100, 200, -120, 0], 80)
    readings = response(MOTOR, commands, 0.07, 50) + np.random.default_rng(0).normal(0, 1, 480)
    result = found(np.column_stack([np.arange(480) / 100, commands, readings]))
    assert (result.delay_s, result.dead_band) == pytest.approx((0.07, 50), rel=0.05)


def test_a_log_may_begin_in_motion_and_lose_rows(found):
    table = synthetic(HEATER, 8, 38, seed=2)[300:]
    kept = (np.random.default_rng(0).random(1200) < 0.6) | (np.diff(table[:, 1], prepend=-1) != 0)
    table[:, 0] = 1000 * (table[:, 0] + 1.75e9)
    result = found(table[kept])
    assert result.delay_s == pytest.approx(8, abs=1)
    assert result.dead_band == pytest.approx(38, rel=0.1)
    assert result.fit_pct > 96


@pytest.mark.parametrize("seed", [0, 3])
def test_a_start_in_motion_is_not_taken_for_an_integrator(found, seed):
    (path,) = found(synthetic(MOTOR, 0.034, 40, seed, rows=900)[300:]).rig.dynamics.transfer
    assert path.numerator == pytest.approx(MOTOR.numerator, rel=0.02)
    assert path.denominator[-2:] == pytest.approx(MOTOR.denominator, rel=0.1)


def test_a_sensor_that_drops_out_does_not_spoil_the_fit(found):
    table = synthetic(HEATER, 5, 0, seed=3)
    table[[0, 400, 1203], 2] = -127
    result = found(table)
    assert result.fit_pct > 96 and "(3)" in result.warnings[0]


def test_commands_logged_a_row_late_are_moved_and_said_to_be(found):
    table = synthetic(MOTOR, 0, 0, seed=3, noise=0.005)
    table[1:, 1] = table[:-1, 1].copy()
    result = found(table)
    assert result.fit_pct > 99
    assert "a row earlier" in result.warnings[0]


def test_several_inputs_and_outputs_each_keep_their_own(found):
    rng, slow = np.random.default_rng(4), Known((-0.3,), (0.4, 1), 0.01, (0, 0), 0)
    a, b = (steps(rng, (-255, 255), 30, 1200) for _ in "ab")
    first = response(MOTOR, a, 0.02, 40) + response(slow, b, 0.09, 0)
    readings = np.column_stack([first, response(MOTOR, b, 0.05, 0)]) + rng.normal(0, 1, (1200, 2))
    table = np.column_stack([np.arange(1200) / 100, a, b, readings])
    rig = found(table, "time,a,b,x,y", inputs="a,b", outputs="x,y").rig
    delays = {rig.ends(p): rig.outputs[p.source].delay + p.delay for p in rig.dynamics.transfer}
    assert delays == pytest.approx({("a", "x"): 0.02, ("b", "x"): 0.09, ("b", "y"): 0.05}, abs=0.01)
    assert [each.dead_band for each in rig.outputs.values()] == pytest.approx([40, 0], rel=0.1)
    assert set(rig.set_points) == {"x", "y"}


def test_an_unstable_plant_is_found_under_its_controller(found):
    result = found(balanced(0, delay=2, dead_band=0.4))
    assert result.unstable
    assert result.delay_s == pytest.approx(0.02, abs=0.01)
    assert result.dead_band == pytest.approx(0.4, rel=0.1)
    poles = np.sort(np.linalg.eigvals(result.rig.dynamics.a))
    assert poles == pytest.approx(np.sort(np.roots([1, 0.5, -30])), rel=0.05)
    assert result.fit_pct == result.short_fit_pct > result.linear_fit_pct


def test_equations_are_fitted_within_their_bounds(found, arm):
    torques, x, angles = steps(np.random.default_rng(5), (-9, 9), 40, 600), [0.5, 0.0], []
    for torque in np.concatenate([np.zeros(3), torques[:-3]]):
        angles.append(x[0])
        drive = 2 * (torque - np.clip(torque, -1.5, 1.5))

        def slope(t, x, drive=drive):
            return x[1], drive - 20 * np.sin(x[0]) - 1.5 * x[1]

        x = solve_ivp(slope, (0, 0.01), x, first_step=0.01).y[:, -1]
    angles += np.random.default_rng(0).normal(0, 0.005, 600)
    table = np.column_stack([np.arange(600) / 100, torques, angles])
    result = found(table, "time,torque,angle", plant=arm)
    assert result.parameters == pytest.approx({"gain": 2, "weight": -20, "drag": 1.5}, rel=0.03)
    assert (result.delay_s, result.dead_band) == pytest.approx((0.03, 1.5), rel=0.1)
    assert not result.unstable and result.holdout_fit_pct > 95
    assert read_rig(result.path).dynamics.function == "../arm.py:slope"

    arm.write_text(ARM_RIG.replace("[0, 10]", "[0, 1]"))
    result = found(table, "time,torque,angle", plant=arm)
    assert result.parameters["drag"] == pytest.approx(1)
    assert any("drag ended at its bound" in warning for warning in result.warnings)


def test_equations_of_an_unstable_plant_are_judged_over_short_horizons(found, arm):
    result = found(balanced(1, delay=1, dead_band=0.0), plant=arm, inputs="u", outputs="y")
    assert result.unstable and result.fit_pct > 85
    assert [result.parameters[name] for name in ("gain", "weight")] == pytest.approx([8, 30], 0.05)


def test_a_description_is_kept_and_filled_in(cli):
    Path("rig.toml").write_text(RIG)
    save(Path("log.csv"), synthetic(MOTOR, 0.03, 40, seed=6), "Time (s),pwm,speed")
    done = cli("identify", "log.csv", "--plant", "rig.toml", "-o", "found.toml", "--json")
    facts = json.loads(done.stdout)
    assert facts["delay_s"] == pytest.approx(0.03, abs=0.01)
    assert facts["dead_band"] == pytest.approx(40, rel=0.1)
    assert min(facts["fit_pct"], facts["holdout_fit_pct"]) > 95
    assert "narrow its set points" in facts["warnings"][0]
    given, written = tomllib.loads(RIG), tomllib.loads(Path("found.toml").read_text())
    assert given["inputs"]["speed"].items() <= written["inputs"]["speed"].items()
    assert all(given[key] == written[key] for key in ("period", "set_points", "pins"))


def test_a_second_log_is_scored_without_being_learned(found, tmp_path):
    first, second = (synthetic(MOTOR, 0.03, 40, seed) for seed in (7, 8))
    assert found(first, check=save(tmp_path / "b.csv", second[200:])).holdout_fit_pct > 96
    second[:, 2] *= 2
    result = found(first, check=save(tmp_path / "b.csv", second))
    assert result.holdout_fit_pct == pytest.approx(50, abs=3)
    assert "predicted poorly" in result.warnings[0]


def test_a_long_log_is_searched_in_part_and_fitted_whole(found):
    result = found(synthetic(MOTOR, 0.034, 40, seed=9, rows=30_000))
    assert (result.delay_s, result.dead_band) == pytest.approx((0.034, 40), rel=0.01)


def test_its_output_trains_as_it_is(found):
    plant = str(found(synthetic(MOTOR, 0.03, 40, seed=10)).path)
    trained = inkloop.train(plant, steps=300_000, workers=1)
    controller = inkloop.Controller(trained.model)
    controller.set_point("y", 50)
    commands, speed = [0.0] * 3, 0.0
    for _ in range(400):
        commands.append(controller.step([speed])[0])
        drive = commands[-4] - np.clip(commands[-4], -40, 40)
        speed += (1 - np.exp(-0.01 / 0.15)) * (0.8 * drive - speed)
    assert speed == pytest.approx(50, abs=1)


def _spoiled(kind):
    table, rng = synthetic(MOTOR, 0.03, 40, seed=11, rows=600), np.random.default_rng(0)
    if kind == "short":
        return table[:20]
    if kind == "feedback":
        table[:, 2] += rng.normal(0, 5, 600)
    rows, column, values = {
        "still": (slice(None), 1, 100),
        "dead": (slice(None), 2, 7),
        "noise": (slice(None), 2, rng.normal(size=600)),
        "drift": (slice(None), 2, rng.normal(size=600).cumsum()),
        "feedback": (slice(None), 1, -2 * table[:, 2]),
        "restart": (slice(300, None), 0, table[:300, 0]),
        "gap": (slice(300, None), 0, table[300:, 0] + 60),
    }[kind]
    table[rows, column] = values
    return table


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("short", "has 20 rows"),
        ("still", "u never changes"),
        ("dead", "y never changes"),
        ("noise", "y does not answer to u"),
        ("drift", "y does not answer to u"),
        ("feedback", "shows the controller and not the plant"),
        ("restart", "time goes backwards at row 302"),
        ("gap", "row 302 follows a gap of 60.01 s"),
    ],
)
def test_a_log_that_cannot_support_a_model_is_refused(cli, kind, message):
    save(Path("log.csv"), _spoiled(kind))
    done = cli("identify", "log.csv", "--inputs", "u", "--outputs", "y", "-o", "found.toml")
    assert (done.exit_code, Path("found.toml").exists()) == (2, False)
    assert message in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.toml", "choose the log's columns"),
        ("-o a.json --plant rig.toml", "end its name in .toml"),
        ("-o rig.toml --plant rig.toml", "one of the files to read"),
        ("-o a.toml --plant rig.toml --inputs speed --outputs pwm", "inputs drive the rig"),
        ("-o a.toml --plant rig.toml --time-unit h", "add --time-unit"),
        ("-o a.toml --plant rig.toml --horizon 100", "horizon is 100"),
        ("-o a.toml --inputs pwm,twin --outputs speed", "twin moves in step with pwm"),
    ],
)
def test_a_mistaken_command_is_named(cli, options, message):
    Path("rig.toml").write_text(RIG)
    table = synthetic(MOTOR, 0, 0, seed=0, rows=200)
    save(Path("log.csv"), np.column_stack([table, 2 * table[:, 1]]), "time,pwm,speed,twin")
    done = cli("identify", "log.csv", *options.split())
    assert done.exit_code == 2 and message in done.stderr
    assert Path("rig.toml").read_text() == RIG


@needs_logs
def test_a_real_heater_fits_as_well_as_two_lags(tmp_path):
    result = published(LOGS, tmp_path, "tclab_step_no_header.csv")
    assert result.fit_pct >= 96.6 and result.dead_band == 0


@needs_logs
def test_two_real_heaters_warm_both_sensors_and_do_not_ring(tmp_path):
    result = published(LOGS, tmp_path, "tclab_two_heaters.txt")
    for sensor, whole, early in zip(result.sensors, (95.1, 93.2), (73, 66), strict=True):
        assert sensor.whole.free_pct >= whole and sensor.holdout_model_pct >= early
    assert all(path.numerator[-1] > 0 for path in result.rig.dynamics.transfer)
    assert not any("mode" in line for line in result.dynamics) and result.dead_band == 0


@needs_logs
def test_a_real_pendulum_predicts_another_run(tmp_path):
    result = published(LOGS, tmp_path, "pendulum_ident.csv")
    assert all(
        each.holdout.short_pct > 77 and each.holdout.free_pct > 17 for each in result.sensors
    )
    assert 0.4 < 9.81 * result.parameters["inertia"] / result.parameters["weight"] < 0.6


@needs_logs
def test_a_real_robot_is_scored_beside_a_linear_model(tmp_path):
    result = published(LOGS, tmp_path, "balancer_ident.csv")
    assert result.short_fit_pct > 60 and result.linear_fit_pct > 60


NAMES = [
    ('say "hi"', "back\\slash"),
    ("温度", "lambda"),
    ("a b", "a_b"),
    ("y_error", "y"),
    ("a\nb", "[x].y = 1 #"),
]


@pytest.mark.parametrize(("command", "reading"), NAMES)
def test_names_survive_identify_and_fit(tmp_path, command, reading):
    log, table = tmp_path / "a\nperiod = 9.csv", synthetic(MOTOR, 0, 0, seed=0, rows=150)
    with log.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["time", command, reading], *table.tolist()])
    names = [command.replace("\n", " ")], [reading]
    result = inkloop.identify(log, tmp_path / "found.toml", inputs=[command], outputs=[reading])
    plant = open_plant(str(result.path))
    assert read_rig(result.path) == result.rig
    assert ([s.name for s in plant.outputs], [s.name for s in plant.inputs]) == names
    inkloop.fit(
        log, tmp_path / "m.json", inputs=[command], outputs=[reading], max_rules=1, form="native"
    )
    model = inkloop.load(tmp_path / "m.json")
    assert ([s.name for s in model.inputs], [s.name for s in model.outputs]) == names
