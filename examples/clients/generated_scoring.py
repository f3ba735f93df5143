"""Score new rows through a client that openapi-python-client has generated from the specification.

It fits TABLE.csv, and then scores the same file, so each row lands on its own point.

openapi-python-client generate --path openapi/openapi.json --meta none --output-path egm_client
PYTHONPATH=. python generated_scoring.py TABLE.csv
"""

import os
import sys

from egm_client import AuthenticatedClient, Client
from egm_client.api.fits import create_fit
from egm_client.api.results import get_prediction, predict_from_fit
from egm_client.api.tables import create_table
from egm_client.models import FitSubmission, ModelInput, PredictRequest, Problem, UploadedTable
from egm_client.types import File

if len(sys.argv) != 2:
    sys.exit("Usage: python generated_scoring.py TABLE.csv")

url = os.environ.get("EGM_URL", "http://127.0.0.1:8000")
key = os.environ.get("EGM_API_KEY")
client = AuthenticatedClient(url, token=key, timeout=60) if key else Client(url, timeout=60)


def accepted(answer):
    if isinstance(answer, Problem):
        sys.exit(f"{answer.code}: {answer.detail}")
    return answer


with open(sys.argv[1], "rb") as file:
    table = UploadedTable(id=accepted(create_table.sync(client=client, body=File(file))).id)
request = FitSubmission(table=table, model=ModelInput(dimensions=1))
job = accepted(create_fit.sync(client=client, body=request, prefer="wait=55"))
print(f"deviance {job.result.deviance:.4f} on {job.result.df} df")

# A file as the body, answered at once.
with open(sys.argv[1], "rb") as file:
    scored = accepted(predict_from_fit.sync(job.id, client=client, body=File(file), strict=True))
for label, point in zip(scored.rows.labels, scored.rows.coordinates, strict=True):
    print(label, f"{point[0]:.4f}" if point else "null")

# JSON as the body, answered by a job.
asked = PredictRequest(rows=table, strict=True)
later = accepted(predict_from_fit.sync(job.id, client=client, body=asked, prefer="respond-async"))
later = accepted(get_prediction.sync(later.id, client=client, prefer="wait=55"))
for points in (later.result.rows.coordinates, job.result.rows.coordinates):
    gaps = [abs(a[0] - b[0]) for a, b in zip(scored.rows.coordinates, points, strict=True)]
    if max(gaps) > 1e-6 or not scored.fit == later.fit == job.id:
        sys.exit("The file, the job and the fit do not agree.")
