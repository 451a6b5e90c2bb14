"""What a linked firmware holds: its flash image, its sizes and its symbols."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from inkloop.base.errors import InkloopError

MOST_IMAGE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Symbol:
    name: str
    size: int
    in_ram: bool


@dataclass(frozen=True)
class Contents:
    flash_bytes: int
    ram_bytes: int
    """Static data, without the stack."""
    symbols: tuple[Symbol, ...]


def read_contents(path: Path) -> Contents:
    with _opened(path) as elf:
        loaded = {
            index: section
            for index, section in enumerate(elf.iter_sections())
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
        }
        # Some linker scripts, the ESP32's among them, mark sections of flash as writable.
        ram = {
            index
            for index, section in loaded.items()
            if section["sh_flags"] & SH_FLAGS.SHF_WRITE
            and not section.name.endswith(("rodata", "text"))
        }
        tables = list(elf.iter_sections("SHT_SYMTAB"))
        return Contents(
            flash_bytes=sum(s["sh_size"] for s in loaded.values() if s["sh_type"] != "SHT_NOBITS"),
            ram_bytes=sum(loaded[index]["sh_size"] for index in ram),
            symbols=tuple(
                Symbol(symbol.name, symbol["st_size"], symbol["st_shndx"] in ram)
                for table in tables
                for symbol in table.iter_symbols()  # type: ignore[attr-defined]
                if symbol.name and symbol["st_shndx"] in loaded
            ),
        )


def flat_image(path: Path) -> bytes:
    """The bytes that a programmer would write, from the lowest address on."""
    with _opened(path) as elf:
        segments = [s for s in elf.iter_segments("PT_LOAD") if s["p_filesz"]]
        start = min(segment["p_paddr"] for segment in segments)
        if max(s["p_paddr"] + s["p_filesz"] for s in segments) - start > MOST_IMAGE_BYTES:
            raise ValueError(f"it spans over {MOST_IMAGE_BYTES >> 20} MB")
        image = b""
        for segment in sorted(segments, key=lambda s: s["p_paddr"]):
            image = image.ljust(segment["p_paddr"] - start, b"\xff") + segment.data()
        return image


@contextmanager
def _opened(path: Path) -> Iterator[ELFFile]:
    try:
        with path.open("rb") as file:
            yield ELFFile(file)
    except Exception as error:  # pyelftools meets damage with errors of every kind
        raise InkloopError(
            f"cannot read the firmware {path} ({error!r:.100}); delete its project and build again"
        ) from None
