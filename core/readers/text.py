"""Text files: their bytes, within the memory budget, and the records of a FASTA file."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gaugewise.core.errors import InputError
from gaugewise.core.limits import require_memory

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_COPIES = 5
"""Peak memory while a table is read, in multiples of its text."""
_FASTA_START = re.compile(rb"\s*+(?:[#;][^\n]*+\s*+)*+>")


def require_room(n_bytes: int, path: Path) -> None:
    require_memory(_COPIES * n_bytes, f"Reading {path}", "Remove columns or rows from the file.")


def read_utf8(path: Path) -> bytes:
    """The checked bytes of a file that may be compressed, with one kind of line end."""
    size = path.stat().st_size
    require_room(size, path)
    blocks: list[bytes] = []
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
            while block := stream.read(max(size, 1 << 22)):
                blocks.append(block)
                require_room(sum(map(len, blocks)), path)  # Compression hides the true size.
        data = b"".join(blocks)
        if not data.isascii():
            data = data.decode("utf-8-sig").encode()
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} of {path} is not UTF-8 text. Save the file as CSV UTF-8, or give it "
            "the ending of its kind, such as .gz, .xlsx or .parquet."
        ) from None
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def is_fasta(data: bytes) -> bool:
    return _FASTA_START.match(data) is not None


def fasta_records(text: str) -> dict[int, str]:
    """The sequence of each record, by the line of its header."""
    records: dict[int, list[str]] = {}
    parts: list[str] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith(">"):
            parts = records[number] = []
        elif not line.startswith(("#", ";")):
            parts += line.split()
    return {number: "".join(parts) for number, parts in records.items()}
