"""Folders of protein families with known structures, for training and evaluation."""

import csv
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.readers import read_alignment
from gaugewise.core.contacts.structures import Structure, read_structure
from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike
from gaugewise.core.progress import progress

ALIGNMENT_SUFFIXES = ("aln", "a3m", "a2m", "sto", "fasta", "fa", "afa")
STRUCTURE_SUFFIXES = ("pdb", "cif", "ent")


@dataclass(frozen=True)
class Family:
    name: str
    group: str
    """Homologous families share a group, and are never split between folds."""
    alignment: Path
    structure: Path

    def read(self) -> tuple[Alignment, Structure]:
        alignment = read_alignment(self.alignment)
        return alignment, read_structure(self.structure, alignment)


def read_families(folder: PathLike, split: str | None = None) -> list[Family]:
    """The families of `index.csv`: its column `id`, and optionally `split` and `group`."""
    index = Path(folder) / "index.csv"
    try:
        reader = csv.DictReader(index.read_text(encoding="utf-8-sig").splitlines(), restval="")
        rows = [{k.strip().lower(): v.strip() for k, v in row.items() if k} for row in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {index} as comma-separated UTF-8: {error}") from None
    if not rows or "id" not in rows[0]:
        raise InputError(f"{index} needs a header with the column 'id', and a row per family.")
    chosen = [row for row in rows if row["id"] and split in (None, row.get("split", split))]
    if not chosen:
        raise InputError(f"No family in {index} has the split {split!r}.")
    return [
        Family(
            row["id"],
            row.get("group") or row["id"],
            _find(index.parent, row["id"], ALIGNMENT_SUFFIXES),
            _find(index.parent, row["id"], STRUCTURE_SUFFIXES),
        )
        for row in chosen
    ]


def family_files(folder: Path) -> list[Path]:
    """The index, and every file that could be a family's alignment or structure."""
    endings = tuple(f".{suffix}" for suffix in (*ALIGNMENT_SUFFIXES, *STRUCTURE_SUFFIXES))
    files = [path for path in folder.iterdir() if path.name.removesuffix(".gz").endswith(endings)]
    return [folder / "index.csv", *files]


def map_families[R](
    work: Callable[[Family], R], families: Sequence[Family], executor: Executor | None
) -> list[R]:
    if not families:
        raise InputError("There are no families.")
    results = []
    with progress("Families", len(families)) as advance:
        for result in executor.map(work, families) if executor else map(work, families):
            results.append(result)
            advance()
    return results


def _find(folder: Path, name: str, suffixes: Sequence[str]) -> Path:
    for suffix in suffixes:
        for path in (folder / f"{name}.{suffix}", folder / f"{name}.{suffix}.gz"):
            if path.is_file():
                return path
    raise InputError(f"{folder} has no file {name}.{{{','.join(suffixes)}}}, gzipped or not.")
