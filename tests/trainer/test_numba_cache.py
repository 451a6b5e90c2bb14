import subprocess
import sys

CALLEE = """from inkloop.trainer.kernel import compiled
GAIN = {gain}
@compiled
def inner(x):
    return x + {offset}
"""
CALLER = """from inkloop.trainer.kernel import compiled
from callee import GAIN, inner
@compiled
def outer(x):
    return GAIN * inner(x)
print(outer(1), len(outer.stats.cache_hits))
"""


def test_an_edit_in_another_file_is_not_hidden_by_the_cache(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def result(**constants):
        (tmp_path / "callee.py").write_text(CALLEE.format(**constants))
        return subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path).split()

    assert result(gain=2, offset=1) == [b"4", b"0"]
    assert result(gain=2, offset=1) == [b"4", b"1"]
    assert result(gain=3, offset=5) == [b"18", b"0"]
