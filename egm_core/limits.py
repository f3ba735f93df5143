"""Sizes past which input is refused before anything is allocated for it."""

MAX_LABEL_LENGTH = 1_000
MAX_DIMENSIONS = 50
MAX_STARTS = 1_000
MAX_ITERATIONS = 100_000

# Sums and squares of counts within this range stay far from overflow and underflow.
MAX_COUNT = 1e15
MIN_POSITIVE_COUNT = 1e-100
MAX_OFFSET = 100.0

# A Newton step holds rows x columns x (dimensions + 1)^2 second derivatives, and factors a
# dense matrix over the shorter side's parameters (over all of them, when the sides are tied).
MAX_CELLS = 5_000_000
MAX_SECOND_DERIVATIVES = 50_000_000
MAX_DENSE_PARAMETERS = 6_000
