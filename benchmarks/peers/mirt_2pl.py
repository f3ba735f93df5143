"""CPU seconds and slopes of PyPI mirt's 2PL, with errors and abilities, of a Parquet file."""

import json
import sys
import time

import mirt
import pandas as pd

answers = pd.read_parquet(sys.argv[1]).to_numpy()
times = []
for _ in range(5):
    began = time.process_time()
    found = mirt.fit_mirt(answers, model="2PL", compute_standard_errors=True)
    mirt.fscores(found, answers)
    times.append(time.process_time() - began)
print(json.dumps([min(times), found.model.parameters["discrimination"].ravel().tolist()]))
