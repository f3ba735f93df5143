"""The `egm` command. It imports only the subcommand that is asked for."""

import gc
import io
import sys
from importlib import import_module

import click

# Each command's module, and its line in `egm --help`. One without a line is not listed.
_COMMANDS = {
    "fit": ("fitting", "Fit the table in a file."),
    "compare": ("fitting", "Fit several models to one table, and recommend one."),
    "predict": ("predicting", "Forecast fixtures, or give cells, from a saved fit."),
    "serve": ("serving", "Run a private Redis, workers and the API on this machine."),
    "api": ("serving", "Run the HTTP API alone, against EGM_REDIS_URL."),
    "worker": ("serving", "Run the workers of one machine, against EGM_REDIS_URL."),
    "list": ("records", "List a service's fits, batches, tables or names."),
    "name": ("records", "Show or move a name that points at a fit."),
    "cancel": ("records", "Stop fits or batches on a service."),
    "delete": ("records", "Remove fits, batches, tables or names from a service."),
    "usage": ("records", "Show what each key uses of a service."),
    "backup": ("backups", "Copy every job, batch, table and name into a file."),
    "restore": ("backups", "Add what a backup has and the store lacks."),
    "check": ("checking", "Recount the store's accounts, and mend what a crash has left."),
    "node": ("serving", ""),
    "openapi": ("serving", "Print the OpenAPI document."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        gc.disable()  # Imports make no garbage, and looking for it takes a sixth of their time.
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, "list_" if cmd_name == "list" else cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in _COMMANDS.items() if line])


@click.group(cls=_LazyGroup)
@click.version_option(package_name="egm-service")
def main() -> None:
    """Turn a table of counts into a map with a likelihood behind it."""
    # A label that the terminal's encoding lacks is escaped, as it is on standard error.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
