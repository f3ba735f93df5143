"""CPU seconds, coefficients and robust errors of pyfixest's PPML fit of a Parquet file."""

import json
import sys
import time

import pandas as pd
import pyfixest

frame, times = pd.read_parquet(sys.argv[1]), []
effects = "exporter^year + importer^year" if "year" in frame else "exporter + importer"
exact = pyfixest.ssc(k_adj=False, G_adj=False)
for _ in range(4):
    began = time.process_time()
    found = pyfixest.fepois(
        f"trade ~ x0 + x1 + x2 + x3 | {effects}", frame, vcov="hetero", ssc=exact
    )
    times.append(time.process_time() - began)
print(json.dumps([min(times), found.coef().tolist() + found.se().tolist()]))
