"""Everything that training learns, and its file: gzipped JSON, with the trees as LightGBM text."""

from __future__ import annotations

import gzip
import hashlib
import json
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.contacts.mixture import ContactWeights, DistanceWeights, Mixture
from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike, atomic_path

FORMAT_VERSION = 1
"""Raise this when the features change: trees refer to them by number."""
MAX_BYTES = 2**28


@dataclass(frozen=True, eq=False)
class Parameters:
    mixture: Mixture
    distance_mixture: Mixture
    distance_counts: Floats
    """(separation classes, distance bins): the histogram of the training pairs."""
    prior: str
    """The trees of the contact prior."""
    stages: list[str]
    """The trees of each stacked stage."""
    calibration: Floats
    """The slope and the intercept applied to the last stage's log odds."""
    training: dict[str, Any]
    """The settings, the families and the cross-validated figures."""

    def save(self, path: PathLike) -> None:
        content = json.dumps(self, default=_plain)
        digest = hashlib.sha256(content.encode()).hexdigest()
        header = json.dumps({"gaugewise_contacts": FORMAT_VERSION, "sha256": digest})
        with atomic_path(path) as scratch:
            scratch.write_bytes(gzip.compress(f"{header}\n{content}".encode(), mtime=0))

    @classmethod
    def load(cls, path: PathLike) -> Parameters:
        try:
            with gzip.open(path) as file:
                header, content = json.loads(file.readline(1000)), file.read(MAX_BYTES)
            if (version := header["gaugewise_contacts"]) != FORMAT_VERSION:
                raise ValueError(
                    f"its format is {version}, and this release reads {FORMAT_VERSION}"
                )
            # LightGBM can abort the process on damaged trees, so damage is caught here.
            if hashlib.sha256(content).hexdigest() != header["sha256"]:
                raise ValueError("its checksum is wrong")
            saved = json.loads(content)
            return cls(
                _mixture(saved["mixture"], ContactWeights),
                _mixture(saved["distance_mixture"], DistanceWeights),
                np.array(saved["distance_counts"]),
                saved["prior"],
                saved["stages"],
                np.array(saved["calibration"]),
                saved["training"],
            )
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot use {path} as parameters from `gaugewise contacts train`: {error}."
            ) from None


@cache
def shipped_parameters() -> Parameters:
    return Parameters.load(Path(__file__).with_name("parameters.json.gz"))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else vars(value)


def _mixture(saved: dict[str, Any], kind: type[ContactWeights | DistanceWeights]) -> Mixture:
    weights = kind(**{name: np.array(values) for name, values in saved["weights"].items()})
    return Mixture(np.array(saved["means"]), np.array(saved["precisions"]), weights)
