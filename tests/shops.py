"""Seeded lines from several stores, in each layout that `by` and `append_to` take."""

import numpy as np
import pandas as pd

AGES = ["child", "young", "adult", "senior"]
GOODS = ["bread", "milk", "tea", "toys", "wine"]


def as_csv(frame):
    return frame.to_csv(index=False).encode()


def purchases(n_stores, seed=0):
    """One true map. Its two axes are as strong as each other, so each store's come out turned."""
    ages, goods = (np.exp(2j * np.pi * np.arange(n) / n) for n in (len(AGES), len(GOODS)))
    rates = 300 * np.exp(0.8 * np.outer(ages, goods.conj()).real)
    stores = [f"s{k}" for k in range(n_stores)]
    frame = pd.MultiIndex.from_product([stores, AGES, GOODS]).to_frame(
        False, ["store", "age", "good"]
    )
    frame["count"] = np.random.default_rng(seed).poisson(np.tile(rates.ravel(), n_stores))
    return frame


def _lines(**columns):
    """Forty for each of three stores, interleaved. Each column is drawn from its values."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"store": ["north", "south", "east"] * 40})
    for name, values in columns.items():
        frame[name] = values if len(values) == len(frame) else random.choice(values, len(frame))
    return frame


_PEOPLE = [f"p{k // 3}" for k in range(120)]  # Each store has its own p0.
_DATES = [f"2026-01-{1 + k // 6:02}" for k in range(120)]
_WEIGHTS = [0.5, 1.25, 2.0]
_ORDERS = np.random.default_rng(2).permuted(np.tile(GOODS, (120, 1)), axis=1).T
_LONG = {"row": "age", "column": "good", "count": "n"}
_GAMES = {"home": _ORDERS[0], "away": _ORDERS[1], "result": ["H", "D", "A"]}
_SCORES = {f"q{k}": [0, 1] for k in range(4)}
_CONTESTS = {"family": "bradley_terry"}

# For each layout, what makes its lines and the roles that they need.
LAYOUTS = {
    "long": lambda: (_lines(age=AGES, good=GOODS, count=range(1, 9)), {"layout": "long"}),
    "pairs": lambda: (_lines(age=AGES, good=GOODS), {"row": "age", "column": "good"}),
    "layers": lambda: (
        _lines(age=AGES, good=GOODS, n=range(9), day=["mon", "tue"]),
        _LONG | {"layer": "day"},
    ),
    "long in time": lambda: (
        _lines(age=AGES, good=GOODS, n=range(1, 9), day=_DATES),
        _LONG | {"time": "day"},
    ),
    "cell covariates": lambda: (
        _lines(
            age=[f"a{k // 15}" for k in range(120)],
            good=np.repeat(GOODS * 8, 3),
            n=range(9),
            price=_WEIGHTS,
        ),
        _LONG | {"covariates": "price"},
    ),
    "edges": lambda: (_lines(source=_ORDERS[0], target=_ORDERS[1]), {"family": "network"}),
    "wide": lambda: (_lines(site=_PEOPLE, oak=range(30), ash=range(30), elm=range(30)), {}),
    "records": lambda: (
        _lines(
            name=_PEOPLE, age=AGES, good=GOODS, w=_WEIGHTS, sex=["f", "m"], town=["x", "y", "z"]
        ),
        {"family": "categorical", "case_weight": "w", "group": "sex", "covariates": "town"},
    ),
    "records without ids": lambda: (_lines(**_SCORES), {"family": "rasch"}),
    "records in time": lambda: (
        _lines(id=[f"p{k // 3 % 10}" for k in range(120)], wave=np.arange(120) // 30, **_SCORES),
        {"family": "rasch", "time": "wave"},
    ),
    "long records": lambda: (
        _lines(
            person=[f"p{k // 15}" for k in range(120)], item=np.repeat(GOODS * 8, 3), answer=[0, 1]
        ),
        {"family": "rasch"},
    ),
    "contests": lambda: (_lines(**_GAMES, remark=["wet", "dry"]), _CONTESTS),
    "contests in time": lambda: (
        _lines(**_GAMES, date=_DATES, w=_WEIGHTS, pitch=["grass", "clay"], neutral=[True, False]),
        _CONTESTS | {"time": "date", "case_weight": "w", "covariates": "pitch"},
    ),
    "rankings": lambda: (
        _lines(first=_ORDERS[0], second=_ORDERS[1], third=_ORDERS[2], w=_WEIGHTS, day=_DATES),
        _CONTESTS | {"case_weight": "w", "time": "day"},
    ),
}
