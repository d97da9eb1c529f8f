"""Reading alignments: FASTA, A2M, A3M, Stockholm or one sequence a line, gzipped or not."""

import gzip
import string
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike
from gaugewise.core.limits import memory_budget, require_memory
from gaugewise.core.space import PROTEIN, RNA, Space

AMBIGUOUS = {"protein": "XBZJUO*?", "rna": "NRYSWKMBDHVX?"}
"""Letters that are read as missing data, like a gap."""

_ANNOTATIONS = ("ss_pred", "ss_conf", "ss_dssp", "sa_dssp")  # HH-suite writes these as records.
_DROP_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")
_GAPS = "-.~"
_BYTES_PER_CHARACTER = 12

type Record = tuple[str, str]
"""Where a sequence stands, for messages, and its text."""


def read_alignment(
    path: PathLike, alphabet: str | None = None, first_position: int = 1
) -> Alignment:
    """Read a file whose first sequence is the query. The format is told from the contents.

    Only the columns in which the query has a residue are kept, numbered along the query from
    `first_position`. `alphabet` is `protein` or `rna`; by default the letters decide.
    """
    try:
        return _align(_records(_read_text(path)), alphabet, first_position)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def alignment_of(
    sequences: Sequence[str], alphabet: str | None = None, first_position: int = 1
) -> Alignment:
    """The alignment of some aligned strings, read by the rules for files."""
    records = [(f"row {k}", text) for k, text in enumerate(sequences, 1)]
    return _align(records, alphabet, first_position)


def _read_text(path: PathLike) -> str:
    limit, size, chunks = memory_budget() // _BYTES_PER_CHARACTER, 0, []
    try:
        with Path(path).open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            while size <= limit and (chunk := source.read(2**24)):
                chunks.append(chunk)
                size += len(chunk)
        require_memory(size * _BYTES_PER_CHARACTER, "Reading this file", "Filter the alignment.")
        return b"".join(chunks).decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged or cut short ({error}).") from None
    except UnicodeDecodeError as error:
        raise InputError(f"Byte {error.start + 1} is not UTF-8. Save the file as UTF-8.") from None


def _records(text: str) -> list[Record]:
    # MMseqs2 ends its A3M files with a null byte.
    stripped = (line.strip() for line in text.rstrip("\0\n\r").splitlines())
    lines = [(number, line) for number, line in enumerate(stripped, 1) if line]
    content = [(number, line) for number, line in lines if line[0] not in "#;"]
    if not content:
        return []
    if any(line.upper().startswith("# STOCKHOLM") for _, line in lines[: content[0][0]]):
        return _stockholm(content)
    if content[0][1].startswith(("CLUSTAL", "MUSCLE (", "!!")):
        raise InputError("Clustal and MSF files are not read. Save the alignment as FASTA.")
    if any(line[0] == ">" for _, line in content):
        return _fasta(content)
    return [(f"line {number}", line) for number, line in content]


def _fasta(lines: list[tuple[int, str]]) -> list[Record]:
    records: list[tuple[int, str, list[str]]] = []
    for number, line in lines:
        if line[0] == ">":
            records.append((number, (line[1:].split() or [""])[0], []))
        elif records:
            records[-1][2].extend(line.split())
        else:
            raise InputError(f"Line {number}, {line[:40]!r}, comes before the first '>' header.")
    return [
        (f"the record {name[:40]!r} at line {number}", "".join(parts))
        for number, name, parts in records
        if name not in _ANNOTATIONS
    ]


def _stockholm(lines: list[tuple[int, str]]) -> list[Record]:
    parts: dict[str, list[str]] = {}
    for number, line in lines:
        if line == "//":
            if number != lines[-1][0]:
                raise InputError(f"A second alignment follows line {number}. Give one a file.")
            return [(f"the record {name[:40]!r}", "".join(texts)) for name, texts in parts.items()]
        if len(cells := line.split()) != 2:
            raise InputError(f"Line {number}, {line[:40]!r}, is not a name and a sequence.")
        parts.setdefault(cells[0], []).append(cells[1])
    raise InputError("The Stockholm file does not end with '//', so it may be cut short.")


def _align(records: list[Record], alphabet: str | None, first_position: int) -> Alignment:
    if not records:
        raise InputError("There are no sequences.")
    for where, text in records:
        if not text.isascii():
            letter = next(letter for letter in text if not letter.isascii())
            raise InputError(f"In {where}, {letter!r} is not a residue or a gap.")
    rows, query = _match_columns(records)
    chars = np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), len(rows[0]))
    residues = [letter for letter in query if letter not in _GAPS]
    positions = [k for k, letter in enumerate(residues, first_position) if not letter.islower()]
    if len(positions) < 2:
        raise InputError(f"The query, {records[0][0]}, has fewer than two aligned residues.")
    alphabet = alphabet or _guess_alphabet(chars)
    if alphabet not in AMBIGUOUS:
        raise InputError(f"The alphabet must be protein or rna, not {alphabet!r}.")
    letters = PROTEIN if alphabet == "protein" else RNA
    table = np.full(128, 255, np.uint8)
    table[list((AMBIGUOUS[alphabet] + _GAPS).encode())] = len(letters)
    table[list(letters.encode())] = range(len(letters))
    if alphabet == "rna":
        table[ord("T")] = RNA.index("U")
    codes = table[chars]
    if codes.max() == 255:
        row, column = np.unravel_index(codes.argmax(), codes.shape)
        raise InputError(
            f"In {records[row][0]}, {rows[row][column]!r} at column {column + 1} is neither a "
            f"{alphabet} letter nor a gap."
        )
    kept = ~np.isin(chars[0], list(_GAPS.encode()))
    return Alignment(Space([letters] * len(positions), positions), codes[:, kept])


def _match_columns(records: list[Record]) -> tuple[list[str], str]:
    """Rows of one length in upper case, and the query with its insertions in lower case."""
    texts = [text for _, text in records]
    if texts[0].endswith("*"):
        texts = [text.removesuffix("*") for text in texts]
    matches = [text.translate(_DROP_INSERTIONS) for text in texts]
    # Lower case marks insertions only if the rows line up without it, and some residue is left.
    has_matches = any(letter.isupper() for letter in matches[0])
    has_insertions = any(text != text.upper() for text in texts)
    if has_matches and has_insertions and len(set(map(len, matches))) == 1:
        return matches, texts[0]
    if len(set(map(len, texts))) == 1:
        return [text.upper() for text in texts], texts[0].upper()
    rows = matches if has_matches and has_insertions else texts
    at = next(k for k, row in enumerate(rows) if len(row) != len(rows[0]))
    raise InputError(
        f"The query has {len(rows[0])} columns, but {records[at][0]} has {len(rows[at])}. "
        "The sequences must be aligned."
    )


def _guess_alphabet(chars: np.ndarray) -> str:
    counts = np.bincount(chars[:1000].ravel(), minlength=128)
    residues = counts.sum() - counts[list(f"{_GAPS}NX".encode())].sum()
    return "rna" if counts[list(b"ACGTU")].sum() > 0.95 * residues else "protein"
