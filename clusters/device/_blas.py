"""Holding BLAS to one thread while we run products in threads of our own."""

from contextlib import ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController

from ..memory import ProcessSetting

_controller = cache(ThreadpoolController)  # finding the libraries takes tens of milliseconds


@ProcessSetting
def single_threaded_blas(undo: ExitStack) -> None:
    """Limit BLAS to one thread, inside `with single_threaded_blas():`."""
    undo.enter_context(_controller().limit(limits=1, user_api="blas"))
