import json
import shutil

import pytest
from application_support import FAN, described, linear_model

import inkloop
from inkloop.hil.boards import find_board
from inkloop.hil.build import project
from inkloop.hil.fixture import board_under_test
from inkloop.hil.target import open_target

DRIVE = "{ pwm = 9, direction = 8 }"
RECORD = "record rig.toml --board sim-uno --seconds 5 -o log.csv --excite drive=0:9"


def refusal(cli, command):
    result = cli(*command.split())
    assert result.exit_code == 2
    assert len(result.stderr.splitlines()) == 1
    return result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('speed = "A0"', 'sped = "A0"', "[pins]: unknown input or output 'sped'; did you mean"),
        ('speed = "A0"', "", "[pins]: speed is missing; say how it is wired"),
        ('"A0"', '"A0); evil("', "write a pin as a sketch would"),
        ('"A0"', "true", "write a pin as a sketch would"),
        ('"A0"', "[2, 3]", "write a pin as a sketch would"),
        ('"A0"', "{ encoder = [2, 3] }", "encoder goes with per_count"),
        ('"A0"', "{ pwm = 3 }", "speed is an input"),
        ('"A0"', '{ read = "a b" }', "give the name of a C function"),
        ('"A0"', '{ read = "mine" }', "[firmware]: no file defines mine"),
        ("[0, 1023]", "[0, 4095]", "set adc_bits"),
        ("counts = [0, 1023]", "", "an analog pin needs counts"),
        ("valid = [-280, 280]", "", "[inputs.speed]: valid is missing"),
        ("counts = [-255, 255]", "", "PWM runs to 255"),
        ("counts = [-255, 255]", "counts = [0, 255]", "it could never reverse"),
        (DRIVE, "9", "add a direction"),
        (DRIVE, "{ pwm = 9, direction = 9 }", "pin 9 is used twice"),
        (DRIVE, "{ pwm = 9, dirction = 8 }", "did you mean direction?"),
        (DRIVE, "{ digital = 9 }", "a digital pin needs discrete"),
        (DRIVE, '{ pwm = [5, 6], watch = "sped" }', "did you mean speed?"),
        (DRIVE, DRIVE + '\n[firmware]\nautostart = "no"', "[firmware]: autostart must be"),
        (DRIVE, DRIVE + '\n[firmware]\nsource = "gone.cpp"', "gone.cpp, which does not exist"),
        (DRIVE, DRIVE + '\n[firmware]\nlibraries = "a\\nextra_scripts = x"', "a PlatformIO lib"),
        ("period = 0.02", "period = 0.0001", "period must be from 0.0005"),
        ("period = 0.02", "period = 0.001", "needs 160,000 baud"),
        ("", "", "no [dynamics] to simulate"),
    ],
)
def test_a_mistake_in_the_description_is_named_before_any_build(cli, tmp_path, old, new, message):
    described(tmp_path, FAN.replace(old, new, 1))
    assert message in refusal(cli, RECORD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" --excite drive=0:9", "", "as in --excite drive=-127.5:127.5"),
        ("0:9", "9", "give both limits"),
        ("0:9", "0:300", "give limits from -255 to 255"),
        ("0:9", "9:0", "the lower first"),
        ("0:9", "0:nan", "give a plain number"),
        ("drive=", "driv=", "did you mean drive?"),
        ("--seconds 5", "--seconds 1e9", "it must be from 0.02 to 40,000"),
        ("--seconds 5", "--seconds nan", "seconds is nan"),
        ("log.csv", "rig.toml", "rig.toml exists and is not a log of this rig"),
        ("sim-uno", "sim-m0", "sim-m0 has no pins"),
        ("-o", "--set speed=1 -o", "unknown set point"),
    ],
)
def test_a_mistake_in_the_command_is_named(cli, tmp_path, old, new, message):
    described(tmp_path, FAN)
    assert message in refusal(cli, RECORD.replace(old, new, 1))


def test_a_pin_that_the_board_cannot_serve_is_named(tmp_path):
    path = described(tmp_path, FAN.replace("pwm = 9", "pwm = 7"))
    with pytest.raises(inkloop.InkloopError, match=r"\[pins\]: 7 is not a PWM pin[^\n]*another$"):
        inkloop.flash(path, "sim-uno", firmware="record")


def test_a_model_is_not_flashed_with_pins_that_have_since_been_changed(tmp_path):
    path = described(tmp_path, FAN)
    model, board = linear_model(path, [1]), find_board("uno")
    described(tmp_path, FAN.replace("pwm = 9", "pwm = 5"))
    with pytest.raises(inkloop.InkloopError, match="have changed since this model was trained"):
        open_target(model)
    assert "analogWrite(5," in open_target(model, path).project("app", board)["src/pins.cpp"]
    described(tmp_path, FAN.replace("[0, 1023]", "[1023, 0]"))  # the sensor now reads backwards
    for plant in (None, path):
        with pytest.raises(inkloop.InkloopError, match="counts or safe value of speed"):
            open_target(model, plant)


def test_a_model_alone_never_brings_in_code(tmp_path):
    (tmp_path / "own.cpp").write_text("void push(int16_t counts) {}")
    own = FAN.replace(DRIVE, '{ write = "push" }\n[firmware]\nsource = "own.cpp"\nlibraries = "X"')
    path, board = described(tmp_path, own), find_board("uno")
    model = linear_model(path, [1])
    with pytest.raises(inkloop.InkloopError, match="may not bring in"):
        open_target(model).project("app", board)
    alone, named = (open_target(model, plant).project("agent", board) for plant in (None, path))
    for sign in ("push(", "lib_deps"):
        assert sign not in "".join(alone.values())
        assert sign in "".join(named.values())


def test_the_pytest_fixture_holds_the_pins_of_its_plant_safe(tmp_path, monkeypatch):
    def build(board, files):
        raise LookupError(files["src/pins.cpp"])

    monkeypatch.setattr(project, "build", build)
    model = linear_model(described(tmp_path, FAN), [1])
    rewired = described(tmp_path, FAN.replace("pwm = 9", "pwm = 5"), "rewired.toml")
    with (
        pytest.raises(LookupError, match=r"claim\(5,"),
        board_under_test(model, "sim-uno", plant=rewired),
    ):
        pass


def test_a_limit_that_its_feature_could_never_pass_is_refused(tmp_path):
    path = described(tmp_path, FAN + "[firmware]\nlimits = { speed_error = [-500, 500] }")
    with pytest.raises(inkloop.InkloopError, match=r"speed_error must lie inside \[-200, 200\]"):
        inkloop.flash(linear_model(path, [1]), "sim-uno", firmware="app")


def test_the_example_robot_builds_with_its_own_sensor_code(cli, tmp_path, pytestconfig):
    for name in ("robot.toml", "robot.cpp"):
        shutil.copy(pytestconfig.rootpath / "examples" / name, tmp_path)
    linear_model(tmp_path / "robot.toml", [0.1] * 4)
    result = cli(
        "flash", "robot.json", "--board=sim-uno", "--firmware=app", "--plant=robot.toml", "--json"
    )
    assert json.loads(result.stdout)["firmware"] == "app"
