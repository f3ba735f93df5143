"""What `egm fit --by` prints."""

from itertools import islice

import click
from pydantic_core import to_json

from egm_core.notebook.each import Fits
from egm_core.notebook.stacking import Stack
from egm_core.output import pages
from egm_core.output.listings import Listing

FRAMES = ("points", "coefficients", "details")
FILE_KINDS = ("csv", "parquet", "xlsx")

_MOST_LINES = 50
_MOST_ERRORS = 10


def print_summary(name: str, fits: Fits) -> None:
    """The first parts' lines, and why the first that failed did so."""
    assert fits.reading
    shown = list(islice(fits.members(), _MOST_LINES))
    stack = Stack.of("summary", shown)
    del stack.columns["error"]
    labels = [", ".join(map(str, member.metadata.values())) for member in shown]
    page = pages.listing_page(Listing(", ".join(stack.metadata), labels, stack.columns))
    failed = [member for member in fits.members() if member.error]
    page.remarks.extend(note.message for note in fits.reading.notes)
    page.remarks.extend(
        f"{', '.join(map(str, member.metadata.values()))}: {member.error}"
        for member in failed[:_MOST_ERRORS]
    )
    lead = f"{len(fits) - len(failed):,} of {len(fits):,} parts were fitted."
    if len(fits) > _MOST_LINES or len(failed) > _MOST_ERRORS:
        lead += " Only the first are shown here, and --export saves them all."
    page._replace(lead=lead).print(f"{name} ({pages.how_read(fits.reading)})")


def print_json(fits: Fits) -> None:
    """One list, with a part on each line."""
    for note in fits.reading.notes if fits.reading else ():
        click.echo(note.message, err=True)
    for k, member in enumerate(fits.members()):
        about = {"metadata": member.metadata, "status": member.status, "error": member.error}
        line = b'%b,"result":%b}' % (to_json(about)[:-1], member.result or b"null")
        click.echo((b"," if k else b"[") + line)
    click.echo(b"]")
