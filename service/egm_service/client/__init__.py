"""A Python client of the service, with the library's calls and results."""

from egm_service.client.calls import Client, Job, Upload
from egm_service.client.connection import ServiceError

__all__ = ["Client", "Job", "ServiceError", "Upload"]
