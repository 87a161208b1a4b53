"""Checks of the values that flows take as options."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from ...chunked import InputError


def whole_number(value: Any, option: str, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{option} {value} will not do. Give a whole number from {least} up.")
    return int(value)


def fraction(value: Any, option: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(f"{option} {value} will not do. Give a number from 0 to below 1.")
    return float(value)


def switches(**options: Any) -> None:
    """Text such as "false" would count as true. None stands for an option that was left out."""
    for name, value in options.items():
        if value is not None and not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
            raise InputError(f"{name}={value!r} will not do. Give True or False.")


def choice(value: Any, option: str, *allowed: str) -> str:
    if value not in allowed:
        raise InputError(f"{option} {value} is not known. Choose from {', '.join(allowed)}.")
    return value


def float_dtype(dtype: Any) -> np.dtype:
    try:
        if (name := np.dtype(dtype).name) in ("float32", "float64"):
            return np.dtype(name)
    except TypeError:
        pass
    raise InputError(f"--dtype {dtype} will not do. Choose float32 or float64.")


def iteration_limit(iterations: Any, max_iterations: Any) -> int | None:
    """The limit that the user set, if any."""
    if max_iterations is not None:
        max_iterations = whole_number(max_iterations, "--max-iterations", least=1)
    if iterations is None:
        return max_iterations
    return whole_number(iterations, "--iterations", least=1)
