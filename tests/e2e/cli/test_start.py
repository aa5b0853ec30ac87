# SPDX-License-Identifier: Apache-2.0
"""`record` does only the work that its samples need."""

import ctypes
import os
import time
from pathlib import Path

import pytest
from machines import PYROPROF
from symbolizer import build_id

IN_OPEN = 0x20


def test_record_loads_no_http_library(native):
    maps = native.run(f"{native.recorder()} -- sh -c 'cat /proc/$PPID/maps'").out
    assert os.path.realpath(PYROPROF) in maps and "libelf" in maps
    assert "libcurl" not in maps and "libmicrohttpd" not in maps and "libgnutls" not in maps
    assert "libncurses" not in maps and "libtinfo" not in maps


@pytest.mark.parametrize("sampled", [False, True])
def test_installed_library_is_read_only_once_it_is_sampled(native, sampled):
    """Reading a library begins with a look for its debug file, whose opening inotify reports."""
    library = Path(native.here("gcc -print-file-name=libm.so.6").strip()).resolve()
    status = library.stat()
    if status.st_dev != os.stat("/").st_dev or status.st_ctime > time.time() - 3600:
        pytest.skip("libm is new, or is not on the root file system")
    number = build_id(native, library)
    debug_file = native.directory / f"symbols/.build-id/{number[:2]}/{number[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    debug_file.write_text("junk")
    (native.directory / "a.c").write_text(
        "#include <math.h>\n#include <time.h>\nvolatile double v = 1;\n"
        "int main(int n) { while (clock() < 300000)\n"
        "for (int i = 0; i < 999; i++) v = n > 1 ? tgamma(v / 9 + 1) : v; }\n"
    )
    native.here("gcc -w a.c -lm -o app")
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(debug_file), IN_OPEN) > 0
        native.run(f"{native.recorder('--debug-dir symbols')} -- ./app {'x' * sampled}")
        was_read = bool(events.read(4096))
    mappings = {frame.mapping for sample in native.load().samples for frame in sample.frames}
    assert was_read == (str(library) in mappings)
    assert was_read or not sampled
