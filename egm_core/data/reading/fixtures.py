"""A file or a frame of contests that are yet to be played."""

from contextlib import suppress
from typing import Any

import numpy as np

from egm_core.data.fixtures import Fixtures
from egm_core.data.reading import names
from egm_core.data.reading.formats import unpacking
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.layouts.contests import players_named
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.lists import check_labels
from egm_core.data.reading.layouts.outcomes import truths
from egm_core.data.reading.layouts.roles import NoSuchColumnError, Roles
from egm_core.data.reading.reader import opened_as
from egm_core.data.reading.schema import Reading, ReadOptions, listed
from egm_core.schema.errors import UnreadableFileError
