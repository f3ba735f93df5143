"""The `egm` command."""

import click

from egm_service.cli.fitting import compare, fit
from egm_service.cli.serving import api, node, openapi, serve, worker


@click.group(commands=[serve, api, worker, node, fit, compare, openapi])
@click.version_option(package_name="egm-service")
def main() -> None:
    """Turn a table of counts into a map with a likelihood behind it."""
