"""Match a table to a model: check that they suit each other, and lay out the cells to fit."""

from egm_core.design.prepare import Axis, Design, prepare
from egm_core.design.task import Task

__all__ = ["Axis", "Design", "Task", "prepare"]
