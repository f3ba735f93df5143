"""`egm check`"""

import json
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import click

from egm_service.cli.starting import data_dir_option, starting
from egm_service.cli.stores import store_at
from egm_worker.store.checking import KINDS, Report, check_store

_PLACES_SHOWN = 10


@click.command()
@data_dir_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every finding.")
def check(data_dir: Path, as_json: bool) -> None:
    """Recount the accounts, find what a crash has left, and mend both. The service may be running.

    The exit status is 1 if something could not be mended.
    """
    with starting(), store_at(data_dir) as connection:
        report = check_store(connection)
    click.echo(_as_json(report) if as_json else _in_words(report))
    if not report.is_sound:
        raise SystemExit(1)


def _as_json(report: Report) -> str:
    findings = [finding._asdict() for finding in report.findings]
    return json.dumps({"records": report.records, "sound": report.is_sound, "findings": findings})


def _in_words(report: Report) -> str:
    lines = []
    for kind, group in groupby(report.findings, attrgetter("kind")):
        places = [finding.place for finding in group]
        lines.append(f"{KINDS[kind]}: {len(places):,}")
        lines += [f"  {place}" for place in places[:_PLACES_SHOWN]]
        lines += ["  ..."] * (len(places) > _PLACES_SHOWN)
    if not report.findings:
        verdict = "Nothing was wrong."
    elif report.is_sound:
        verdict = "All that was wrong is mended."
    elif report.has_settled:
        verdict = "Delete what is damaged. `egm restore` can then bring it back from a backup."
    else:
        verdict = "Something keeps going wrong. Read the service's log, and run this again."
    noun = "record" if report.records == 1 else "records"
    return "\n".join([*lines, f"Checked {report.records:,} {noun}. {verdict}"])
