"""Fit each shop, after appending a day's lines, through a generated client. See generated.py.

PYTHONPATH=. python generated_parts.py SHOPS.csv
"""

import io
import os
import sys

from egm_client import AuthenticatedClient, Client
from egm_client.api.batches import create_batch, export_batch, get_batch
from egm_client.api.tables import create_table
from egm_client.models import (
    BatchSubmission,
    ExportBatchFormat,
    ExportBatchFrame,
    JobStatus,
    ModelInput,
    Problem,
    UploadedTable,
)
from egm_client.types import File

if len(sys.argv) != 2:
    sys.exit("Usage: python generated_parts.py SHOPS.csv")

url, key = os.environ.get("EGM_URL", "http://127.0.0.1:8000"), os.environ.get("EGM_API_KEY")
client = AuthenticatedClient(url, token=key, timeout=60) if key else Client(url, timeout=60)


def accepted(answer):
    if isinstance(answer, Problem):
        sys.exit(f"{answer.code}: {answer.detail}")
    return answer


with open(sys.argv[1], "rb") as file:
    table = accepted(create_table.sync(client=client, body=File(file), by="shop"))
today = File(io.BytesIO(b"shop,age,good,count\nGarden,adult,tea,9\n"))
table = accepted(create_table.sync(client=client, body=today, append_to=table.id))
print(f"{table.parts} parts")

request = BatchSubmission(
    table=UploadedTable(id=table.id), model=ModelInput(dimensions=2), align=True
)
batch = accepted(create_batch.sync(client=client, body=request, prefer="wait=30"))
while batch.status in (JobStatus.QUEUED, JobStatus.RUNNING):
    batch = accepted(get_batch.sync(batch.id, client=client, prefer="wait=30"))
summary = export_batch.sync(
    batch.id, ExportBatchFrame.SUMMARY, ExportBatchFormat.CSV, client=client
)
print(accepted(summary))
