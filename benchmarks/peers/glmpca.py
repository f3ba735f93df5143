"""The seconds that fastglmpca takes for 15 iterations on one thread."""

import json
import sys
import time
import warnings

import fastglmpca
import scipy.io
import torch

warnings.simplefilter("ignore")
torch.set_num_threads(1)
cells_by_genes = scipy.io.mmread(sys.argv[1]).T.tocsr()
began = time.perf_counter()
fastglmpca.poisson(
    cells_by_genes, n_pcs=int(sys.argv[2]), max_iter=15, tol=0, progress_bar=False, device="cpu"
)
print(json.dumps(time.perf_counter() - began))
