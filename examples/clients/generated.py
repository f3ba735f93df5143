"""Fit a table through a client that openapi-python-client has generated from the specification.

openapi-python-client generate --path openapi/openapi.json --meta none --output-path egm_client
PYTHONPATH=. python generated.py TABLE.csv
"""

import os
import sys

from egm_client import AuthenticatedClient, Client
from egm_client.api.fits import create_fit, get_fit
from egm_client.api.tables import create_table
from egm_client.models import FitSubmission, JobStatus, ModelInput, Problem, UploadedTable
from egm_client.types import File

if len(sys.argv) != 2:
    sys.exit("Usage: python generated.py TABLE.csv")

url, key = os.environ.get("EGM_URL", "http://127.0.0.1:8000"), os.environ.get("EGM_API_KEY")
client = AuthenticatedClient(url, token=key, timeout=60) if key else Client(url, timeout=60)


def accepted(answer):
    if isinstance(answer, Problem):
        sys.exit(f"{answer.code}: {answer.detail}")
    return answer


with open(sys.argv[1], "rb") as file:
    table = accepted(create_table.sync(client=client, body=File(file)))
request = FitSubmission(table=UploadedTable(id=table.id), model=ModelInput(dimensions=1))
job = accepted(create_fit.sync(client=client, body=request, prefer="wait=30"))
while job.status in (JobStatus.QUEUED, JobStatus.RUNNING):
    job = accepted(get_fit.sync(job.id, client=client, prefer="wait=30"))
if job.status != JobStatus.SUCCEEDED:
    sys.exit(accepted(job.error) or job.status)

print(f"deviance {job.result.deviance:.4f} on {job.result.df} df")
for label, point in zip(job.result.rows.labels, job.result.rows.coordinates, strict=True):
    print(label, f"{point[0]:.4f}" if point else "null")
