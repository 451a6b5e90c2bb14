import pytest

from inkloop.hil.link import link, ports


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(link, "GIVE_UP_SECONDS", 2.0)
    monkeypatch.setattr(ports, "BUSY_SECONDS", 0.3)
    monkeypatch.setattr(ports, "RETURN_SECONDS", 0.5)


@pytest.fixture
def hasty(monkeypatch):
    """Silence is acted on sooner, which only adds hellos to the line."""
    monkeypatch.setattr(link, "FIRST_PAUSE", 0.004)
    monkeypatch.setattr(link, "SWEEP_PAUSE", 0.02)
    monkeypatch.setattr(ports, "READ_SECONDS", 0.003)


@pytest.fixture
def usb(monkeypatch):
    """A dictionary of paths to USB locations. Those that exist are what pyserial lists."""
    from serial.tools import list_ports, list_ports_common

    devices = {}

    def comports():
        for path, location in list(devices.items()):
            if path.exists():
                port = list_ports_common.ListPortInfo(str(path), skip_link_detection=True)
                port.vid, port.pid, port.location = 0x2341, 0x43, location
                yield port

    monkeypatch.setattr(list_ports, "comports", lambda: list(comports()))
    return devices
