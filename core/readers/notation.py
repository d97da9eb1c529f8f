"""One mutation as it is written: `A24G`, `Q506-`, `p.Thr76Ala`, `c.157A>T` and their kin."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from gaugewise.core.space import GAP, PROTEIN, STOP, Position

_NAMES = "ALA CYS ASP GLU PHE GLY HIS ILE LYS LEU MET ASN PRO GLN ARG SER THR VAL TRP TYR"
_UNKNOWN = "X"
_LETTERS = dict(zip(_NAMES.split(), PROTEIN, strict=True)) | {
    **dict.fromkeys(("TER", "STOP"), STOP),
    **dict.fromkeys(("XAA", "???", "?"), _UNKNOWN),
    "SEC": "U",
    "DEL": GAP,
}
_WILD_TYPE = {"", "=", "WT", "_WT", "_SY", "WILDTYPE", "WILD-TYPE", "WILD_TYPE", "WILD", "TYPE"}

_LETTER = "|".join(re.escape(name) for name in _LETTERS if name != "DEL") + "|[A-Z*]"
_SITE = r"-?[0-9]{1,9}"
_NUCLEOTIDE_SITE = r"[-*]?[0-9]{1,9}(?:[-+][0-9]{1,9})?"
_PREFIX = re.compile(r"([CGMNPR])\.")
_POINT = re.compile(rf"({_LETTER})?({_SITE})({_LETTER}|DEL|[-=])")
_NUCLEOTIDE = re.compile(rf"({_NUCLEOTIDE_SITE})(?:([A-Z])>([A-Z])|([A-Z])?=|DEL([ACGTU])?)")
_RANGE = re.compile(
    rf"({_LETTER})?({_SITE})(?:_({_LETTER})?({_SITE}))?(?:DEL[ACGTU]*INS([A-Z*]+)|=)"
)
_INDEL = re.compile(
    r"(?=[-+*?\w]+$)(.*[0-9][A-Z]{0,3}(DEL|INS|DUP|INV|FS|EXT)|(INS|DEL)[0-9]).*", re.ASCII
)
_ACCESSION = re.compile(r"([A-Z]{2}_|ENS[A-Z]+)[0-9]+(\.[0-9]+)?")
_JOINT = re.compile(r"(?<=[0-9][A-Z*])[-_+](?=[A-Z][0-9])")

type Letters = tuple[tuple[Position, str], ...]


@dataclass(frozen=True, slots=True)
class Mutation:
    stated: Letters = ()
    """What it says that the reference has."""
    changes: Letters = ()
    level: str = ""
    """`protein` or `nucleotide`, where the notation tells."""
    obstacle: str = ""
    """`indel` or `unknown`, where it cannot be written as letters at the reference's sites."""
    accession: str = ""


def parse_mutation(token: str) -> Mutation | None:
    """The meaning of one entry in a list, or None if it has none."""
    text = re.sub(r"[][()]", "", token).upper()
    if not (prefix := _PREFIX.match(text)):
        return _parse(text, "")
    level = "protein" if prefix[1] == "P" else "nucleotide"
    mutation = _parse(text[2:], level) if text[2:] else None
    return mutation and replace(mutation, level=level)


def site_order(position: Position) -> tuple[bool, int, int]:
    """Sorts `-3`, `88`, `88+1`, `89-2`, `89` and `*5` as they lie along a gene."""
    base, *offset = map(int, re.findall(r"[-+]?[0-9]+", str(position)))
    return str(position).startswith("*"), base, sum(offset)


def _parse(text: str, level: str) -> Mutation | None:
    if text in _WILD_TYPE:
        return Mutation()
    if text in ("?", "0"):
        return Mutation(obstacle="unknown") if level else None
    if level != "protein" and (match := _NUCLEOTIDE.fullmatch(text)):
        site, old, new, same, deleted = match.groups()
        position = int(site) if re.fullmatch(_SITE, site) else site
        new = "=" if text.endswith("=") else _UNKNOWN if new == "N" else new or GAP
        return _point(position, old or same or deleted, new, "nucleotide")
    if match := _POINT.fullmatch(text):
        old, site, new = match.groups()
        return _point(int(site), old, new, "protein" if len(old or "") == 3 else "")
    if match := _RANGE.fullmatch(text):
        return _range(*match.groups())
    if _INDEL.fullmatch(text):
        return Mutation(obstacle="indel")
    if _ACCESSION.fullmatch(text):
        return Mutation(accession=text)
    if len(parts := _JOINT.split(text)) > 1 and all(map(_POINT.fullmatch, parts)):
        points = [point for part in parts if (point := _parse(part, level))]
        return Mutation(
            tuple(letter for point in points for letter in point.stated),
            tuple(letter for point in points for letter in point.changes),
            obstacle=max(point.obstacle for point in points),
        )
    return None


def _point(position: Position, old: str | None, new: str, level: str) -> Mutation:
    stated = _stated(position, old)
    new = _LETTERS.get(new, new)
    if new == _UNKNOWN:
        return Mutation(stated, level=level, obstacle="unknown")
    return Mutation(stated, () if new == "=" else ((position, new),), level)


def _range(
    first: str | None, start: str, last: str | None, stop: str | None, inserted: str | None
) -> Mutation:
    """A stretch replaced by one of equal length is a run of substitutions."""
    sites = range(int(start), int(stop or start) + 1)
    stated = _stated(int(start), first) + _stated(int(stop or start), last)
    if inserted is None:
        return Mutation(stated)
    letters = re.findall(_LETTER, inserted) if len(first or "") == 3 else list(inserted)
    letters = [_LETTERS.get(letter, letter) for letter in letters]
    if len(letters) != len(sites):
        return Mutation(stated, obstacle="indel")
    if _UNKNOWN in letters:
        return Mutation(stated, obstacle="unknown")
    return Mutation(stated, tuple(zip(sites, letters, strict=True)))


def _stated(position: Position, old: str | None) -> Letters:
    letter = _LETTERS.get(old or "?", old or "")
    return () if letter == _UNKNOWN else ((position, letter),)
