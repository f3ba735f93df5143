"""One log format for every part. An event has a fixed name, then its fields."""

import logging
from typing import Any


def configure_logging(**_: Any) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s %(message)s")
    logging.getLogger("egm").setLevel(logging.INFO)
