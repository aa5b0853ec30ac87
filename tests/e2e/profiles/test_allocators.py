# SPDX-License-Identifier: Apache-2.0
"""Each allocator gives exact totals, or the profile says which one cannot be seen."""

import re

import pytest
from machines import WORKLOADS
from stacks import of

BYTES = 3 * (4096 + 102400 + 409600)
CXX, MUSL, RUST = "g++ -std=c++17", "musl-gcc -x c", "rustc"

# By the program's name: its compiler, its flags, and what is preloaded.
QUICK = {"tcmalloc": (CXX, "-DTCMALLOC -ltcmalloc_minimal", "")}
GLIBC = {
    "glibc": (CXX, "", ""),
    "glibc-static": (CXX, "-static", ""),
    "glibc-pie": (CXX, "-static-pie", ""),
    "glibc-debug": (CXX, "", "libc_malloc_debug.so.0"),
    "forwarding": (CXX, "", "./forward.so"),
}
OTHERS = {
    "musl": (MUSL, "", ""),
    "musl-static": (MUSL, "-static", ""),
    "tcmalloc-full": (CXX, "", "libtcmalloc.so.4"),
    "tcmalloc-debug": (CXX, "-DTCMALLOC -ltcmalloc_debug", ""),
    "tcmalloc-static": (CXX, "-DTCMALLOC -l:libtcmalloc_minimal.a", ""),
    "jemalloc": (CXX, "-DJEMALLOC -ljemalloc", ""),
    "jemalloc-static": (CXX, "-DJEMALLOC -l:libjemalloc_pic.a", ""),
    "mimalloc": (CXX, "-DMIMALLOC -DNO_REALLOCARRAY -lmimalloc", ""),
    "mimalloc-plain": (CXX, "-DNO_REALLOCARRAY", "libmimalloc.so.2"),
    "tbb": (CXX, "-DTBB -l:libtbbmalloc.so.2", "libtbbmalloc_proxy.so.2"),
    "efence": ("gcc -x c", "-DEFENCE", "libefence.so.0"),
    "rust": (RUST, "", ""),
    "rust-tcmalloc": (RUST, "", "libtcmalloc_minimal.so.4"),
    "rust-jemalloc": (RUST, "", "libjemalloc.so.2"),
    "rust-mimalloc": (RUST, "", "libmimalloc.so.2"),
}


def record_all(vm, preloads):
    """The programs run at once, so some end while their samples wait for files to be read."""
    starts = [f"LD_PRELOAD={library} ./{name} &" for name, library in preloads.items()]
    (vm.directory / "all.sh").write_text("\n".join([*starts, "wait"]))
    return vm.record("sh all.sh", "-t heap -F 4999 --no-lines")


def total(samples, function, column):
    return sum(sample.values[column] for sample in samples if function in sample.names)


@pytest.mark.parametrize(
    "programs",
    [
        pytest.param(QUICK, id="quick", marks=[pytest.mark.core, pytest.mark.x86]),
        pytest.param(GLIBC, id="glibc", marks=pytest.mark.full),
        pytest.param(OTHERS, id="others", marks=[pytest.mark.full, pytest.mark.x86]),
    ],
)
def test_known_leak_is_exact(vm, programs):
    vm.build("forward.so", "forward.c", "-shared -fPIC" + " -fno-plt" * (not vm.toolchain.prefix))
    for name, (compiler, flags, _) in programs.items():
        if compiler == RUST:
            vm.here(f"test -e vectors || rustc -O {WORKLOADS}/vectors.rs; cp vectors {name}")
        else:
            vm.build(name, "allocators.cc", f"-fno-builtin -pthread {flags}", compiler)
    profile = record_all(vm, {name: row[2] for name, row in programs.items()})
    wrong = []
    for name in programs:
        samples = of(profile, name)
        ways = set(re.findall(r"\b(?:kept|freed)_\w+", vm.here(f"nm {name}")))
        assert len(ways) >= 6
        for way in ways:
            allocated, in_use = (total(samples, way, f"{one}_space") for one in ("alloc", "inuse"))
            # The byte that realloc grows is rarely sampled, and then stands for a few hundred.
            if not 0 <= allocated - BYTES < 3000 or in_use != BYTES * way.startswith("kept"):
                wrong.append(f"{name} {way}: {allocated} allocated, {in_use} in use")
    assert not wrong, "\n".join(wrong)
    assert not re.search("lacks|cannot see", profile.result.err)


# By the program's name: its flags, its call, what is preloaded, and the expected warning.
MALLOC, STRDUP, JEMALLOC = "malloc(1)", 'strdup("")', "-l:libjemalloc_pic.a -lm"
BLIND_SPOTS = {
    "pointer": ("", MALLOC, "./POINTER.so", "POINTER.so: it passes calls on through a pointer"),
    "foreign": ("", MALLOC, "./FOREIGN.so", "FOREIGN.so: it ends in another file's sbrk()"),
    "resolved": ("", MALLOC, "./RESOLVED.so", "RESOLVED.so: it ends in a function that is picked"),
    "mimalloc": ("", "reallocarray(0, 1, 1)", "libmimalloc.so.2", "reallocarray() of libmimalloc"),
    "dmalloc": ("", STRDUP, "libdmalloc.so.5", "strdup() of libdmalloc"),
    "duma": ("", STRDUP, "libduma.so.0", "strdup() of libduma"),
    "resizer": (f"-w {JEMALLOC}", "xallocx(malloc(1), 1, 0, 0)", "", "xallocx() of resizer"),
    "built-in": (f"-s -static {JEMALLOC}", MALLOC, "", "built-in: its own jemalloc has no symbols"),
    "narrow": ("-m32", MALLOC, "", "it is a 32-bit program"),
    "stripped": ("-s -static", MALLOC, "", "stripped: it is static, and its malloc has no symbol"),
}


@pytest.mark.full
@pytest.mark.x86
def test_what_cannot_be_seen_is_named(vm):
    """Each program lasts long enough for all the files to be read."""
    headers = "-include stdlib.h -include string.h -include unistd.h"
    for kind in "POINTER", "FOREIGN", "RESOLVED":
        vm.build(f"{kind}.so", "forward.c", f"-shared -fPIC -D{kind}")
    for name, (flags, call, _, _) in BLIND_SPOTS.items():
        source = vm.directory / f"{name}.c"
        source.write_text(f"void *volatile kept; int main() {{ kept = {call}; sleep(25); }}")
        vm.build(name, source, f"-fno-builtin {headers} {flags}")
    notes = record_all(vm, {name: row[2] for name, row in BLIND_SPOTS.items()}).comments
    for name, (*_, wanted) in BLIND_SPOTS.items():
        assert any(f"the heap of {name} (" in note and wanted in note for note in notes), name
