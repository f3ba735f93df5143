"""Bradley and Terry's paired comparisons, and Luce's choices from sets. Begin with `family.py`."""

from egm_core.families.bradley_terry.details import BradleyTerryDetails
from egm_core.families.bradley_terry.family import BradleyTerry

__all__ = ["BradleyTerry", "BradleyTerryDetails"]
