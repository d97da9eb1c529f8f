"""Write api.md from the docstrings of the public names."""

import inspect
from functools import cached_property
from pathlib import Path

import gaugewise as gw

NAMESPACES = ("models", "plots", "contacts", "batch", "regularizers", "families", "likelihoods")


def signature(function: object) -> str:
    """Names and simple defaults, without annotations."""
    parts, starred = [], False
    for name, parameter in inspect.signature(function).parameters.items():  # type: ignore[arg-type]
        if parameter.kind is parameter.KEYWORD_ONLY and not starred:
            parts.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        starred |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        default = parameter.default
        shown = repr(default) if isinstance(default, str | int | float | None) else "..."
        parts.append(stars + name + ("" if default is parameter.empty else f"={shown}"))
    return f"({', '.join(part for part in parts if part != 'self')})"


def own_doc(value: object) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def entry(name: str, value: object) -> list[str]:
    if inspect.isfunction(value):
        return [f"### `{name}{signature(value)}`", own_doc(value)]
    members = []
    for key, member in vars(value).items():
        is_property = isinstance(member, property | cached_property)
        target = member if is_property else getattr(value, key)
        if not key.startswith("_") and (is_property or callable(target)) and own_doc(target):
            call = "" if is_property else signature(target)
            members.append(f"- `{key}{call}`: {' '.join(own_doc(target).split())}")
    return [f"### `{name}`", own_doc(value), "\n".join(members)]


def reference() -> str:
    blocks = ["# API reference", "Made from the docstrings by `docs/make_api.py`."]
    for prefix, module in [("gw", gw), *((f"gw.{n}", getattr(gw, n)) for n in NAMESPACES)]:
        blocks.append(f"## `{prefix}`")
        for name in sorted(module.__all__, key=str.lower):
            if inspect.isfunction(value := getattr(module, name)) or inspect.isclass(value):
                blocks += entry(f"{prefix}.{name}", value)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
