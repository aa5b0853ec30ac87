# SPDX-License-Identifier: Apache-2.0
"""Puts labels on the samples that pyroprof takes.

    with tag_wrapper({"controller": "order"}):
        await handle_order()

Labels live in a context variable, which the profiler reads from outside. So they follow a task
across `await`, pass to the tasks that it creates, and cost the same with no profiler running.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

__all__ = ["tag_wrapper"]

# After the mark come names and values in turn, each with a NUL. The first of a name holds.
_MARK = b"\x7fpplab1\0"
_labels: ContextVar[bytes] = ContextVar("pyroprof_labels", default=_MARK)


@contextmanager
def tag_wrapper(tags: Mapping[str, object]) -> Iterator[None]:
    """Adds `tags` to the enclosing ones, and hides those that have the same names."""
    text = "".join(f"{name}\0{value}\0" for name, value in tags.items())
    if text.count("\0") != 2 * len(tags):
        raise ValueError("a label's name or value has a NUL in it")
    outer = _labels.get()
    _labels.set(_MARK + text.encode(errors="replace") + outer[len(_MARK) :])
    try:
        yield
    finally:
        # Not reset(), which fails if a generator is closed from another context.
        _labels.set(outer)
