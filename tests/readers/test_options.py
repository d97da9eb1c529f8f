"""The reading flags of the command line."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import click
from click.testing import CliRunner

from gaugewise.cli.reading import reading_options
from gaugewise.core.readers import Options


@click.command()
@click.option("--out")
@reading_options
def command(out, reading):
    return out, reading


def test_only_the_flags_given_are_passed_on():
    def run(line):
        return CliRunner().invoke(command, line, standalone_mode=False).return_value

    assert run("--out a") == ("a", {})
    assert run("--first-position 0 --pool-conditions --sd-column SE") == (
        None,
        {"first_position": 0, "pool_conditions": True, "sd_column": "SE"},
    )


def test_every_option_has_a_flag_and_a_line_in_the_manual():
    flags = {parameter.name for parameter in command.params} - {"out"}
    assert flags == {field.name for field in dataclasses.fields(Options)} - {"keep_conditions"}
    manual = (Path(__file__).parents[2] / "docs" / "input.md").read_text(encoding="utf-8")
    assert flags <= {name.replace("-", "_") for name in re.findall(r"`--([a-z-]+)", manual)}


def test_the_flags_import_nothing_heavy():
    code = "import sys, gaugewise.cli.reading; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
