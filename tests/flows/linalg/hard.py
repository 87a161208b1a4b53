"""Data on which covariance loses its digits, for the tests and the benchmark.

In each, pairs of columns are nearly equal, so that entries off the diagonal are long sums of one
sign, as the diagonal is.
"""

KINDS = ("scales", "large means", "drift", "heavy tails", "genotypes")


def hard_samples(xp, kind, rows, columns, dtype):
    random = xp.random.default_rng(0)
    values = random.standard_normal((rows, columns), dtype)
    values[:, 1::2] = values[:, ::2] + 0.05 * values[:, 1::2]
    if kind == "scales":
        values *= xp.logspace(-15, 15, columns).astype(dtype)
    elif kind == "large means":
        values += 1e6
    elif kind == "drift":
        values += xp.linspace(0, 1000, rows, dtype=dtype)[:, None]
    elif kind == "heavy tails":
        values = xp.exp(2 * values)
    else:
        values = (values > 0.3).astype(dtype) + (values > 1.4)
    return values
