"""A batch's output folder, and its records of which input made each output, and how.

Workers write only to a scratch folder. The run that holds the lock moves their files into place,
so a worker that outlives its run can do no harm.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from gaugewise.batch.jobs import Job, Product, file_hash
from gaugewise.batch.naming import output_names, stem
from gaugewise.core.errors import InputError
from gaugewise.core.files import atomic_path

STATE = ".gaugewise"


@dataclass(frozen=True)
class Record:
    output: str
    source: str
    recipe: str
    product: Product


class Ledger:
    def __init__(self, folder: Path, job: Job) -> None:
        self.folder, self._job = folder, job
        self._shelf = folder / STATE / "records"
        self._scratch = folder / STATE / "scratch" / uuid.uuid4().hex
        self._records: dict[Path, Record] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Lock the folder, clear what killed runs left in it, and read its records."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"Cannot write to {self.folder}: it is a file. Give a folder.")
        self._shelf.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / STATE / "lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another batch is writing to {self.folder}. Wait for it.") from None
        with held:
            shutil.rmtree(self._scratch.parent, ignore_errors=True)
            try:
                self._scratch.mkdir(parents=True)
                for record in filter(None, map(_read, sorted(self._shelf.iterdir()))):
                    if record.output.endswith(self._job.suffix):
                        self._records[Path(record.source)] = record
                yield
            finally:
                shutil.rmtree(self._scratch.parent, ignore_errors=True)

    def names(self, sources: Sequence[Path], reserved: Sequence[str]) -> dict[Path, str]:
        """An output for each source, which is no input and replaces nothing but its own."""
        self._follow_moves(sources)
        inputs = {_identity(path) for path in (*sources, *self._job.shared_files)} - {None}
        for source, record in list(self._records.items()):
            if _identity(self.folder / record.output) in inputs:
                self._path_of(record.output).unlink(missing_ok=True)
                del self._records[source]
        owned = {source: record.output for source, record in self._records.items()}
        taken = [*reserved, *os.listdir(self.folder)]
        return output_names(sources, self._job.suffix, owned, taken)

    def finished(self, source: Path) -> Product | None:
        """The earlier result, if the input and the recipe are the same and the output is whole."""
        record = self._records.get(source)
        if record is None or record.recipe != self._job.recipe:
            return None
        with suppress(OSError):
            hashes = file_hash(source), file_hash(self.folder / record.output)
            if hashes == (record.product.source_sha256, record.product.output_sha256):
                return record.product
        return None

    def staged(self, name: str) -> Path:
        return self._scratch / name

    def accept(self, source: Path, name: str, product: Product) -> None:
        """Move a staged output into place. The record goes first, to claim the name."""
        self._write(Record(name, str(source), self._job.recipe, product))
        self._move(self.staged(name), self.folder / name)

    def publish(self, target: Path, write: Callable[[Path], object]) -> None:
        """Replace `target` by way of the scratch folder, so a kill leaves nothing beside it."""
        write(staged := self.staged(uuid.uuid4().hex))
        self._move(staged, target)

    def _follow_moves(self, sources: Sequence[Path]) -> None:
        """An input that has moved, with its name and content, keeps its output."""
        gone = {
            (stem(old), record.product.source_sha256): old
            for old, record in self._records.items()
            if not os.path.exists(old)
        }
        stems = {name for name, _ in gone}
        for source in sources:
            if source not in self._records and stem(source) in stems and os.path.isfile(source):
                with suppress(OSError):
                    if old := gone.pop((stem(source), file_hash(source)), None):
                        self._write(replace(self._records[old], source=str(source)))
                        del self._records[old]

    def _write(self, record: Record) -> None:
        def write(path: Path) -> None:
            with atomic_path(path) as scratch:
                scratch.write_text(json.dumps(asdict(record), indent=1))

        self.publish(self._path_of(record.output), write)
        self._records[Path(record.source)] = record

    def _path_of(self, output: str) -> Path:
        return self._shelf / f"{hashlib.sha256(os.fsencode(output)).hexdigest()[:32]}.json"

    @staticmethod
    def _move(staged: Path, target: Path) -> None:
        if target.is_file():
            shutil.copymode(target, staged)
        staged.replace(target)


def _read(path: Path) -> Record | None:
    """A damaged record is no record, and its output is then left alone as a stranger's."""
    try:
        fields = json.loads(path.read_text())
        record = Record(**fields | {"product": Product(**fields["product"])})
        is_plain = Path(record.output).name == record.output and Path(record.source).is_absolute()
    except (OSError, ValueError, TypeError, KeyError):
        return None
    return record if is_plain else None


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
