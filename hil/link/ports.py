"""Serial ports: finding one, opening it, and finding it again when it comes back renamed."""

import errno
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import serial
from serial.tools import list_ports

from inkloop.base.errors import InkloopError

NO_PORT = "none"
"""Stands for the port of a blank Pico or Teensy, which has none until it is flashed."""
READ_SECONDS = 0.02
BUSY_SECONDS = 3.0
"""A modem manager lets go of a new port, and udev sets its owner, within this time."""
RETURN_SECONDS = 8.0


@dataclass(frozen=True)
class UsbPort:
    name: str
    description: str
    usb_id: str
    serial_number: str | None
    location: str | None

    def same_device(self, other: "UsbPort") -> bool:
        """Cheap adapters share a serial number and new firmware may change it; the socket stays."""
        if self.location and other.location:
            return self.location.split(":")[0] == other.location.split(":")[0]
        if self.serial_number:
            return self.serial_number == other.serial_number
        return (self.name, self.usb_id) == (other.name, other.usb_id)


def usb_ports() -> list[UsbPort]:
    return [
        UsbPort(p.device, p.description, f"{p.vid:04x}:{p.pid:04x}", p.serial_number, p.location)
        for p in sorted(list_ports.comports())
        if p.vid is not None
    ]


def only_port() -> str:
    found = usb_ports()
    if not found:
        raise InkloopError(
            "no USB serial port found; plug in the board with a data cable, or give --port "
            f"(--port {NO_PORT} for a blank Pico or Teensy)"
        )
    if len(found) > 1:
        choices = ", ".join(f"{port.name} ({port.description})" for port in found)
        raise InkloopError(f"there are {len(found)} serial ports: {choices}; choose with --port")
    return found[0].name


def name_after_upload(name: str, before: Sequence[UsbPort]) -> str:
    """Where the board on `name` is now: native USB drops off the bus and comes back."""
    device = _listed(name, before)
    if device is None and name != NO_PORT:
        return name
    deadline = time.monotonic() + RETURN_SECONDS
    while time.monotonic() < deadline:
        new = [port.name for port in usb_ports() if port not in before]
        found = _locate(device) if device else new[0] if len(new) == 1 else None
        if found:
            return found
        time.sleep(0.1)
    raise InkloopError("the board did not come back after the upload; press reset and give --port")


class Port:
    """An open port. After a failure, reads give nothing and keep trying to open it again."""

    def __init__(self, name: str, baud: int) -> None:
        self.name, self._baud = name, baud
        self.failure: str | None = None
        """Why the port is closed, if it is."""
        self._device = None if "://" in name else _listed(name, usb_ports())
        self._serial = _open_patiently(name, baud)

    def write(self, data: bytes) -> None:
        if self.failure is None:
            try:
                self._serial.write(data)
            except OSError as error:
                self._fail(error)

    def read(self, count: int) -> bytes:
        """Up to `count` bytes, within a few hundredths of a second."""
        if self.failure is not None:
            self._reopen()
            return b""
        try:
            return bytes(self._serial.read(count))
        except OSError as error:
            self._fail(error)
            return b""

    def close(self) -> None:
        if self.name.startswith("socket://"):
            # pyserial sleeps for 0.3 s after it has closed a socket.
            threading.Thread(target=self._serial.close, daemon=True).start()
            return
        with suppress(Exception):  # closing would wait for output that a dead board never takes
            self._serial.reset_output_buffer()
        with suppress(OSError):
            self._serial.close()

    def _fail(self, error: OSError) -> None:
        self.failure = str(error)
        self.close()

    def _reopen(self) -> None:
        time.sleep(0.1)
        # By now its old name may belong to another device.
        name = _locate(self._device) if self._device else self.name
        if name:
            with suppress(OSError):
                self._serial, self.name, self.failure = _open(name, self._baud), name, None


def _listed(name: str, ports: Sequence[UsbPort]) -> UsbPort | None:
    target = os.path.normcase(os.path.realpath(name))
    return next((p for p in ports if os.path.normcase(os.path.realpath(p.name)) == target), None)


def _locate(device: UsbPort) -> str | None:
    same = [port for port in usb_ports() if device.same_device(port)]
    if len(same) > 1:  # one device with several ports
        same = [port for port in same if port == device or port.location == device.location]
    return same[0].name if len(same) == 1 else None


def _open(name: str, baud: int) -> Any:
    return serial.serial_for_url(name, baud, timeout=READ_SECONDS, write_timeout=2, exclusive=True)


def _open_patiently(name: str, baud: int) -> Any:
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return _open(name, baud)
        except ValueError as error:
            raise InkloopError(f"cannot open {name}: {error}; see inkloop boards") from None
        except OSError as error:
            problem = _obstacle(error)
            if problem is None or time.monotonic() > deadline:
                raise InkloopError(_explain(name, problem, error)) from None
        time.sleep(0.1)


def _obstacle(error: OSError) -> str | None:
    # On Windows pyserial gives no errno, and a port that is in use is "access denied".
    if error.errno in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
        return "busy"
    return "forbidden" if error.errno in (errno.EACCES, errno.EPERM) else None


def _explain(name: str, problem: str | None, error: OSError) -> str:
    if problem == "busy":
        return f"{name} is in use by {_holders(name)}; close that and try again"
    if problem == "forbidden":
        return f"no permission to open {name}; {permission_advice(name)}"
    if isinstance(error.__context__, TypeError):  # pyserial trips over a URL with no port number
        return f"cannot open {name}: it has no port number; write socket://HOST:PORT"
    cause = os.strerror(error.errno) if error.errno else str(error).rpartition(": ")[2]
    if str(error).startswith("Could not configure port"):
        cause = "it is not a serial port"
    others = ", ".join(port.name for port in usb_ports())
    advice = f"the ports here are {others}" if others else "plug in the board or start the emulator"
    return f"cannot open {name}: {cause}; {advice}"


def permission_advice(name: str) -> str:
    group = "dialout"
    with suppress(OSError, KeyError, NotImplementedError):
        group = Path(name).group().replace("root", group)
    return f"run sudo usermod -aG {group} $USER and log in again"


def _holders(name: str) -> str:
    """Only Linux tells, and only of our own user's processes."""
    target, found = os.path.realpath(name), []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(os.path.realpath(link) == target for link in (process / "fd").iterdir()):
                found.append(f"{(process / 'comm').read_text().strip()} (pid {process.name})")
    return ", ".join(found) or "another program, perhaps a serial monitor"
