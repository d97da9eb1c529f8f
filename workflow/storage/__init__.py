"""Saved fits: versioned netCDF that holds all that is needed to use a fit again."""

from __future__ import annotations

import hashlib
import json
import sys
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gaugewise.core.errors import GaugewiseError, InputError
from gaugewise.core.files import PathLike, atomic_path
from gaugewise.core.limits import require_memory
from gaugewise.core.measurements import Measurements
from gaugewise.core.posterior import Posterior
from gaugewise.storage import records

FORMAT = "gaugewise fit"
FORMAT_VERSION = 1
_GROUP = "gaugewise"
_LIBRARIES = ("gaugewise", "numpy", "scipy", "numba", "xarray", "pymc", "pytensor", "nutpie")
_COMPRESSED = 10_000


def save(fit: Posterior, path: PathLike) -> None:
    """Write a fit. If anything goes wrong, a file already at `path` is left as it was."""
    arrays: dict[str, Any] = {}
    record = _flatten(records.of_fit(fit), arrays)
    groups = {_GROUP: xr.Dataset(arrays)}
    if record["kind"] == "sampled":  # These groups are ArviZ's, so the file opens there as it is.
        groups |= {name: node.to_dataset() for name, node in fit.weight_tree().children.items()}  # type: ignore[attr-defined]
    tree = xr.DataTree.from_dict({name: _storable(group) for name, group in groups.items()})
    tree.attrs = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "versions": json.dumps({name: metadata.version(name) for name in _LIBRARIES}),
        "data_sha256": data_hash(fit.data),
        "record": json.dumps(record),
    }
    # HDF5 handles a full disk badly, so the file is built in memory and written in one call.
    # While a Dask client is the default, xarray would ask its scheduler for a lock, and fail.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        content = tree.to_netcdf(engine="h5netcdf")
    # Not `write_bytes`: its second view would outlive an error, and crash Python 3.12 at exit.
    with content, atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(content)


def load(path: PathLike) -> Posterior:
    """Open a saved fit of any kind."""
    try:
        with _open(path) as opened:
            require_memory(2 * opened.nbytes, f"Opening {path}", "Raise the budget.")
            tree = opened.load()
        record = _restore(json.loads(tree.attrs["record"]), tree[_GROUP])
        fit = records.to_fit(record, tree)
    except GaugewiseError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, and cannot be read as a fit ({error}).") from None
    if data_hash(fit.data) != tree.attrs.get("data_sha256"):
        raise InputError(f"{path} is damaged: its data do not match their checksum.")
    return fit


def provenance(path: PathLike) -> dict[str, Any]:
    """What made a saved fit: library versions, options with the seed, and the hash of its data."""
    with _open(path) as tree:
        record = json.loads(tree.attrs["record"])
        return {
            "format_version": int(tree.attrs["format_version"]),
            "kind": record["kind"],
            "versions": json.loads(tree.attrs["versions"]),
            "options": _restore(record["options"], tree[_GROUP]),
            "data_sha256": tree.attrs["data_sha256"],
        }


def data_hash(data: Measurements) -> str:
    digest = hashlib.sha256(json.dumps([data.space.alphabets, data.space.positions]).encode())
    for array, layout in ((data.codes, "<i2"), (data.y, "<f8"), (data.y_var, "<f8")):
        digest.update(b"" if array is None else np.ascontiguousarray(array, layout).data)
    return digest.hexdigest()


def _open(path: PathLike) -> xr.DataTree:
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        tree = xr.open_datatree(path, engine="h5netcdf", phony_dims="access")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        if "truncated" in str(error):
            raise InputError(f"{path} is truncated: copy it again, or fit again.") from None
        raise InputError(
            f"{path} is not a gaugewise fit, or is damaged. A fit is the .nc file that `fit` or "
            "`sample` writes."
        ) from None
    is_ours, version = str(tree.attrs.get("format")) == FORMAT, tree.attrs.get("format_version", 0)
    if not is_ours or int(version) > FORMAT_VERSION:
        tree.close()
        if not is_ours:
            raise InputError(f"{path} is a netCDF file, but not a gaugewise fit.")
        raise InputError(
            f"{path} has format version {version}, from a newer gaugewise. This one reads up to "
            f"version {FORMAT_VERSION}; upgrade it."
        )
    return tree


def _flatten(value: Any, arrays: dict[str, Any], name: str = "") -> Any:
    """`value` as JSON, with each array moved to `arrays` under its path."""
    if isinstance(value, np.ndarray | np.generic):
        name = f"{name.strip('_')}_{len(arrays)}"
        arrays[name] = ([f"{name}_axis{axis}" for axis in range(value.ndim)], value)
        return {"$array": name}
    if isinstance(value, dict):
        names = {key: f"{name}_{key}" if key.isidentifier() else name for key in value}
        return {key: _flatten(item, arrays, names[key]) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_flatten(item, arrays, name) for item in value]
    return value


def _restore(value: Any, arrays: Any) -> Any:
    if isinstance(value, dict) and set(value) == {"$array"}:
        array = arrays[value["$array"]].values
        return array.astype(str) if array.dtype.kind in "OT" else array
    if isinstance(value, dict):
        return {key: _restore(item, arrays) for key, item in value.items()}
    return [_restore(item, arrays) for item in value] if isinstance(value, list) else value


def _storable(group: xr.Dataset) -> xr.Dataset:
    """With checksums, compressed letters, and only the attributes that netCDF can hold."""
    group = group.copy()
    group.attrs = {k: v for k, v in group.attrs.items() if type(v) in (str, int, float)}
    for name, variable in list(group.data_vars.items()):
        if variable.dtype.kind == "O":
            group[name] = variable.fillna("").astype(str)
        elif variable.dtype.kind in "fiu" and variable.size > 1:
            packed = variable.dtype.kind == "i" and variable.size > _COMPRESSED
            variable.encoding = {"fletcher32": True, "zlib": packed, "complevel": int(packed)}
    return group
