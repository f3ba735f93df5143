"""A Celery task that does nothing, with Celery's own defaults and its Redis result backend."""

import os

from celery import Celery

url = os.environ["BARE_REDIS_URL"]
app = Celery("bare", broker=url, backend=url)


@app.task(name="nothing")
def nothing() -> None:
    pass
