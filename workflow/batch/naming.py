"""Names for a batch's outputs: the input's stem, with folders in front where stems clash."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from unicodedata import normalize

_COMPRESSED = (".gz", ".bz2", ".xz")
_MOST_BYTES = 200
"""File systems allow 255, and a suffix and a scratch prefix need room."""


def stem(source: Path) -> str:
    return (source.with_suffix("") if source.suffix.lower() in _COMPRESSED else source).stem


def output_names(
    sources: Sequence[Path], suffix: str, owned: Mapping[Path, str], taken: Iterable[str]
) -> dict[Path, str]:
    """A name for each source: the one that it owns, or else one that is neither owned nor taken."""
    used = {_folded(name) for name in (*owned.values(), *taken)}
    namesakes = defaultdict(set)
    for source in (*sources, *owned):
        namesakes[_folded(stem(source))].add(source)
    names = {source: owned[source] for source in sources if source in owned}
    # Unique stems go first, so that `a/x` cannot take `a_x` from a file of that name.
    groups = sorted(namesakes.values(), key=lambda group: (len(group), min(group)))
    wanted = set(sources) - set(owned)
    for group in groups:
        depth = _telling_depth(group)
        for source in sorted(group & wanted):
            options = (_clipped(option) + suffix for option in _candidates(source, depth))
            names[source] = next(name for name in options if _folded(name) not in used)
            used.add(_folded(names[source]))
    return names


def _telling_depth(group: set[Path]) -> int:
    """The fewest enclosing folders that tell apart all the folders of these files."""
    folders = {source.parent.parts for source in group}
    if len(folders) == 1:
        return 0
    return next(depth for depth in count(1) if len({f[-depth:] for f in folders}) == len(folders))


def _candidates(source: Path, depth: int) -> Iterator[str]:
    folders = source.parent.parts[1:]
    base = "_".join([*folders[max(0, len(folders) - depth) :], stem(source)])
    yield base
    yield base + source.name.removeprefix(stem(source)).replace(".", "_")
    yield from (f"{base}_{number}" for number in count(2))


def _clipped(name: str) -> str:
    encoded = name.encode(errors="surrogateescape")
    return name if len(encoded) <= _MOST_BYTES else encoded[-_MOST_BYTES:].decode(errors="ignore")


def _folded(name: str) -> str:
    """Some file systems take names for the same if they differ only in case or in encoding."""
    return normalize("NFC", name).casefold()
