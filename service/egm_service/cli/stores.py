"""The store, for the commands that work on it directly."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from redis import RedisError

from egm_service.cli.starting import read_settings
from egm_service.local import StartError
from egm_service.local.private_redis import redis_of
from egm_worker.server import cause_of
from egm_worker.settings import Settings
from egm_worker.store import Connection, StoreError


@contextlib.contextmanager
def store_at(data_dir: Path, *, may_be_new: bool = False) -> Iterator[Connection]:
    """The one at EGM_REDIS_URL, or else the data folder's, whether or not that is being served."""
    with contextlib.ExitStack() as stack:
        if os.environ.get("EGM_REDIS_URL"):
            url = read_settings(Settings).redis_url
        elif may_be_new or (data_dir / "redis").is_dir():
            url = stack.enter_context(redis_of(data_dir))
        else:
            raise StartError(f"{data_dir} has no data. Give --data-dir, or set EGM_REDIS_URL.")
        try:
            yield stack.enter_context(contextlib.closing(Connection(url)))
        except RedisError as error:
            raise StartError(f"It stopped, and may be run again. {cause_of(error)}") from None
        except (StoreError, OSError) as error:
            raise StartError(f"It stopped, and may be run again. {error}") from None
