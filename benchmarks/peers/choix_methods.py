"""The seconds that each of choix's methods takes on a file of contests, and how far it is off."""

import json
import signal
import sys
import time

import choix
import numpy as np

PATIENCE = 60


def give_up(*_: object) -> None:
    raise TimeoutError


with np.load(sys.argv[1]) as arrays:
    contests, answer = list(map(tuple, arrays["contests"].tolist())), arrays["abilities"]
methods = {
    "ilsr_pairwise": lambda: choix.ilsr_pairwise(len(answer), contests),
    "mm_pairwise": lambda: choix.mm_pairwise(len(answer), contests),
    "opt_pairwise": lambda: choix.opt_pairwise(len(answer), contests, alpha=1e-9),
}
signal.signal(signal.SIGALRM, give_up)
found = {}
for name, method in methods.items():
    began = time.perf_counter()
    signal.alarm(int(min([PATIENCE, *(1 + 1.5 * seconds for seconds, _ in found.values())])))
    try:
        abilities = method()
    except TimeoutError:
        continue
    found[name] = time.perf_counter() - began, np.abs(abilities - abilities.mean() - answer).max()
signal.alarm(0)
print(json.dumps(found))
