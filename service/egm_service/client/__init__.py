"""A Python client of the service, with the library's calls and results."""

from egm_service.client.calls import Client, Job
from egm_service.client.connection import ServiceError
from egm_service.client.uploads import Upload

__all__ = ["Client", "Job", "ServiceError", "Upload"]
