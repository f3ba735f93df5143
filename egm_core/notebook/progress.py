"""A bar on standard error, which appears once the work has proved slow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from egm_core.schema.progress import Progress

_QUIET_SECONDS = 0.5
_FORMAT = "{bar:20} {elapsed} {desc}"


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Callable[[Progress], None] | None]:
    if not wanted:
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=1, bar_format=_FORMAT, delay=_QUIET_SECONDS, leave=False, miniters=0) as bar:

        def show(now: Progress) -> None:
            text = f"{now.starts_done} of {now.starts_planned}"
            text = f"start {text}, iteration {now.iterations:,}" if now.iterations else text
            text += "" if now.deviance is None else f", deviance {now.deviance:,.2f}"
            bar.set_description_str(text, refresh=False)
            bar.n = now.starts_done
            bar.total = max(now.starts_planned, now.starts_done, 1)
            bar.update(0)

        yield show
