"""The `gaugewise` command. Each module defines commands and imports its libraries when they run."""

from typing import Any

import click

from gaugewise.cli import batch, contacts, fitting, pages, questions
from gaugewise.core.errors import GaugewiseError


class CommandError(click.ClickException):
    exit_code = 2  # `validate` uses 1 for "disagree".


class Commands(click.Group):
    """Turns the failures that a user can fix into one message."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (GaugewiseError, OSError) as error:
            raise CommandError(str(error)) from error
        except MemoryError as error:
            raise CommandError(f"Out of memory. {error}") from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gaugewise")
def main() -> None:
    """Gauge-fixed weights with uncertainty for sequence-to-function data."""


for _module in (fitting, pages, questions):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
main.add_command(contacts.contacts)
main.add_command(batch.batch)
