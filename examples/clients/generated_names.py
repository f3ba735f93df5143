"""Refit behind a name, and take the move back, through a generated client. See generated.py.

PYTHONPATH=. python generated_names.py TABLE.csv
"""

import os
import sys

from egm_client import AuthenticatedClient, Client
from egm_client.api.fits import create_fit, delete_fit, get_fit
from egm_client.api.names import delete_name, get_name, list_names, set_name
from egm_client.api.tables import create_table
from egm_client.models import (
    FitSubmission,
    JobStatus,
    ModelInput,
    NameRequest,
    Problem,
    UploadedTable,
)
from egm_client.types import File

if len(sys.argv) != 2:
    sys.exit("Usage: python generated_names.py TABLE.csv")

url, key = os.environ.get("EGM_URL", "http://127.0.0.1:8000"), os.environ.get("EGM_API_KEY")
client = AuthenticatedClient(url, token=key, timeout=60) if key else Client(url, timeout=60)


def accepted(answer):
    if isinstance(answer, Problem):
        sys.exit(f"{answer.code}: {answer.detail}")
    return answer


def refit(dimensions, **more):
    model = ModelInput(dimensions=dimensions)
    request = FitSubmission(table=UploadedTable(id=table.id), model=model, name="example", **more)
    job = accepted(create_fit.sync(client=client, body=request, prefer="wait=30"))
    while job.status in (JobStatus.QUEUED, JobStatus.RUNNING):
        job = accepted(get_fit.sync(job.id, client=client, prefer="wait=30"))


def show():
    job = accepted(get_fit.sync("@example", client=client))
    print(f"@example has {job.result.df} df")


with open(sys.argv[1], "rb") as file:
    table = accepted(create_table.sync(client=client, body=File(file)))
refit(1)
refit(2, start_from="@example")
show()

name = accepted(get_name.sync("example", client=client))
print("deleting its fit:", delete_fit.sync(name.fit, client=client).code)
back = NameRequest(fit=name.history[0].fit)
accepted(set_name.sync("example", client=client, body=back, if_match=name.etag))
show()
print("a stale move:", set_name.sync("example", client=client, body=back, if_match=name.etag).code)

print("names:", *(item.name for item in accepted(list_names.sync(client=client)).items))
accepted(delete_name.sync("example", client=client))
