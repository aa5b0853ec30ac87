# SPDX-License-Identifier: Apache-2.0
"""The ring's protocol holds in every weakly ordered run of its model, and needs each barrier."""

import re

import pytest
from machines import ROOT

pytestmark = pytest.mark.full

# Where each barrier of the model is in the product, and what fails without it.
BARRIERS = {
    "HEAD_RELEASE": ("kmod/ring.c", "smp_store_release(&ring->shared->head", "written_at"),
    "HEAD_ACQUIRE": ("daemon/source/streams.c", "shared_head, __ATOMIC_ACQUIRE", "written_at"),
    "TAIL_RELEASE": ("daemon/source/streams.c", "stream->tail, __ATOMIC_RELEASE", "read_at"),
    "TAIL_ACQUIRE": ("kmod/ring.c", "smp_load_acquire(&ring->shared->tail", "read_at"),
    "WAKER_BARRIER": ("kmod/compat/compat.h", "smp_mb();\n\treturn waitqueue_active", "position"),
    "SLEEPER_BARRIER": ("kmod/device.c", "smp_mb();\n\treturn pp_session_readable", "position"),
}


def check(native, without):
    model = ROOT / "tests/fuzz/ring.pml"
    return native.run(f"cp {model} .; spin -DWITHOUT={without} -run -m100000 ring.pml").out


def test_every_run_is_sound(native, record_property):
    said = check(native, 0)
    record_property("states", re.search(r"(\d+) states, stored", said)[1])
    assert "errors: 0" in said and "too small" not in said and "not completed" not in said


@pytest.mark.parametrize("barrier", BARRIERS)
def test_each_barrier_is_needed_and_is_in_the_product(native, barrier):
    path, code, failure = BARRIERS[barrier]
    assert re.search(rf"assertion violated \(+{failure}", check(native, barrier))
    assert code in (ROOT / path).read_text()
