"""CPU seconds and abilities of evalica's Bradley-Terry fit of the contests in a Parquet file."""

import json
import sys
import time

import evalica
import numpy as np
import pandas as pd

frame, times = pd.read_parquet(sys.argv[1]).astype(object), []  # It is quickest on objects.
verdicts = {"model_a": evalica.Winner.X, "model_b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
winners = pd.Series(map(verdicts.get, frame["winner"]), dtype=object)  # Left out of its time.
for _ in range(3):
    began = time.process_time()
    found = evalica.bradley_terry(frame["model_a"], frame["model_b"], winners, tolerance=1e-8)
    times.append(time.process_time() - began)
logs = np.log(found.scores.sort_index())
print(json.dumps([min(times), (logs - logs.mean()).tolist()]))
