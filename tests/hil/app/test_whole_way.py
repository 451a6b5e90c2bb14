import json

import numpy as np
import pytest
from application_support import FAN, Fan, described, read_log, stays_safe

import inkloop
from inkloop.hil.boards.simulated_rig import wired_uno
from inkloop.trainer.rigs.pins import wiring
from inkloop.trainer.rigs.toml import read_rig


def test_a_rig_wired_backwards_is_recorded_identified_and_held_through_a_load_step(cli, tmp_path):
    def run(command):
        result = cli(*command.split(), "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    path, truth = described(tmp_path, FAN), Fan()
    truth.gain *= -1
    with wired_uno(wiring(read_rig(path), "bench"), truth) as rig:
        board = f"--board sim-uno --port {rig.port}"
        recorded = run(f"record rig.toml {board} --excite drive=-200:200 --seconds 16 -o log.csv")
        assert (recorded["steps"], recorded["overruns"]) == (800, 0)
        assert 150 < np.abs(read_log(tmp_path / "log.csv")["drive"]).max() <= 200

        found = run("identify log.csv --plant rig.toml -o found.toml")
        assert found["delay_s"] == pytest.approx(Fan.delay, abs=0.02)
        assert found["dead_band"] == pytest.approx(Fan.dead_band, rel=0.1)

        run("train found.toml -o fan.json --steps 1500000 --workers 1")
        (tmp_path / "found.toml").unlink()  # the pins travel in the model
        run(f"flash fan.json {board} --firmware app")

        with inkloop.connect("fan.json", port=rig.port) as chip:
            assert not chip.read().armed
            chip.set_point("speed", 60)
            chip.arm()
            rig.wait(3)
            unloaded = chip.read().outputs["drive"]
            assert truth.speed == pytest.approx(60, abs=1.2)  # two counts

            rig.load("drive", 40)
            rig.wait(0.1)
            assert truth.speed < 55
            rig.wait(3)
            speeds = []
            for _ in range(20):
                rig.wait(0.05)
                speeds.append(truth.speed)
            now = chip.read()
            assert np.mean(speeds) == pytest.approx(60, abs=0.6)
            assert np.ptp(speeds) < 2.4
            assert now.outputs["drive"] - unloaded == pytest.approx(-40, abs=8)
            assert (now.armed, now.fault, now.overruns) == (True, None, 0)
        assert stays_safe(rig, {9: 0}, 0.1)

        checked = run(f"record fan.json --port {rig.port} --set speed=-30 --seconds 2 -o run.csv")
        assert (checked["firmware"], checked["vectors"], checked["mismatches"]) == ("app", 100, 0)
