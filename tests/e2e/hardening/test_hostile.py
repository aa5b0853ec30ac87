# SPDX-License-Identifier: Apache-2.0
"""A broken or hostile target loses only its own names, and no stack bytes leak."""

import gzip
import lzma
import os
import re
import signal
import time
from contextlib import suppress

import pytest
from daemons import IN_GUEST, stored
from huge_files import READER_LIMIT_MB, watch, write_functions
from images import own_guest
from machines import PYROPROF, WORKLOADS
from stacks import assert_path, ms, of, under
from usage import Watched, family

OWN_MB = 50


def reader_of(recorder, library):
    for home in family(recorder.process.pid):
        with suppress(OSError):
            if "helper" in (home / "comm").read_text() and library in (home / "maps").read_text():
                return int(home.name)
    return None


def test_library_that_is_cut_short_while_it_is_read(native):
    """Only the symbol table is cut off, so that the process keeps running."""
    write_functions(native.directory / "many.s", 200_000, scope="local")
    native.build("plugin.so", "named.c", "many.s -shared -fPIC -Wl,-z,noexecstack")
    native.build("loader", "loader.c")
    library = native.directory / "plugin.so"
    symbols = re.search(r"\.symtab +\w+ +\w+ (\w+)", native.run(f"readelf -SW {library}").out)[1]
    record = [PYROPROF, "record", "--source", "perf", "-o", native.directory / "out.pb.gz", "--"]
    recorder = Watched([*record, native.directory / "loader", "1500", "plain", library])
    deadline = time.monotonic() + 20
    while not (reader := reader_of(recorder, "plugin.so")):
        assert time.monotonic() < deadline
    with suppress(ProcessLookupError):
        os.kill(reader, signal.SIGSTOP)
    os.truncate(library, int(symbols, 16))
    with suppress(ProcessLookupError):
        os.kill(reader, signal.SIGCONT)
    assert re.search(r"plugin\.so.*corrupt", recorder.finish().said)
    assert ms(of(native.load(), "loader")) > 1350


def test_bomb_in_minidebuginfo_costs_only_the_names(native):
    stream = lzma.LZMACompressor(preset=0)
    parts = [stream.compress(bytes(1 << 20)) for _ in range(300)]
    (native.directory / "bomb.xz").write_bytes(b"".join([*parts, stream.flush()]))
    native.build("app", "named.c", "-s")
    native.run("objcopy --add-section .gnu_debugdata=bomb.xz app")
    usage, own = watch(native, "--", "bash", "-c", f"{native.directory}/app 1000; true")
    assert re.search("/app.*MiniDebugInfo.*256 MiB", usage.said)
    assert ms(under(native.load(), "__libc_start_main")) > 900
    assert own < OWN_MB and usage.megabytes < READER_LIMIT_MB


@pytest.mark.parametrize(
    "directives",
    [".cfi_undefined 100000000", ".cfi_undefined 400; .rept 99999; .cfi_escape 10; .endr"],
    ids=["register", "states"],
)
def test_unwind_table_that_asks_for_gigabytes_is_passed_over(native, directives):
    assembly = native.run(f"gcc -O2 -S -o - {WORKLOADS}/named.c").out
    spoilt = re.sub(r"(?s)\nhot:.*?\.cfi_startproc", rf"\g<0>; {directives}", assembly)
    (native.directory / "app.s").write_text(spoilt)
    native.run("gcc -o app app.s")
    usage, own = watch(native, "--", "bash", "-c", f"{native.directory}/app 1000; true")
    assert ms(under(native.load(), "hot")) > 900 and own < OWN_MB
    assert "no unwind table" in usage.said


@pytest.mark.parametrize(
    ("kept", "file"), [(60000, ""), pytest.param(1000, "/bin/true", marks=pytest.mark.full)]
)
def test_million_mappings_come_and_go(native, kept, file):
    """By default, the kernel allows 65,530 at a time."""
    native.build("app", "mappings.c")
    command = f"{native.directory}/app 1000000 {kept} 3000 {file}; true"
    usage, own = watch(native, "--", "bash", "-c", command)
    assert_path(native.load(), "main", "hot", least_ms=2400)
    assert own < OWN_MB and "mappings of code" not in usage.said


def test_too_many_mappings_of_files_are_cut_with_a_warning(native):
    profile = native.record(f"{native.build('app', 'mappings.c')} 60000 60000 3000 /bin/true")
    assert len(re.findall(r"\(app\) has over 4096 mappings", profile.result.err)) == 1
    assert ms(under(profile, "hot")) > 2400


@pytest.mark.full
def test_million_mappings_stay(native):
    native.build("app", "mappings.c")
    with own_guest(native.directory) as vm:
        vm.run("sysctl vm.max_map_count=2000000")
        profile = vm.record("./app 1000000 1000000 40000", before="ulimit -d 100000", timeout=900)
    assert_path(profile, "main", "hot", least_ms=20000)


@pytest.mark.full
def test_hung_mount_costs_only_its_own_files(native):
    native.build("stuck", "named.c", "-DHOT=hot_stuck")
    native.build("app", "named.c")
    with own_guest(native.directory) as vm:
        result = vm.run(f"""modprobe fuse; mkdir /tmp/real /tmp/hung; cp stuck /tmp/real
            bindfs -f /tmp/real /tmp/hung & server=$!
            until [ -e /tmp/hung/stuck ]; do sleep 0.2; done
            /tmp/hung/stuck 900000 & stuck=$!; await_work $stuck 1000
            kill -STOP $server; sleep 2
            SECONDS=0; {vm.recorder("-a")} -- ./app 25000; echo $SECONDS
            kill -CONT $server; kill $stuck; wait $stuck || true; umount /tmp/hung""")
        profile = vm.load()
    assert int(result.out) < 70 and re.search("/tmp/hung/stuck.*too long", result.err)
    assert_path(profile, "main", "outer", "hot", least_ms=24000)
    assert ms(of(profile, "stuck")) > 15000


@pytest.mark.full
def test_no_stack_byte_reaches_a_file_a_log_a_socket_or_a_core(native, mock):
    """The target's own core dump must hold the secret, which shows that the search works."""
    server, word = mock(), "Xq7kZp2w"
    native.build("app", "secret.c")
    with own_guest(native.directory, ports=[server.port]) as vm:
        calls = "write,writev,pwrite64,sendto,sendmsg,sendmmsg,vmsplice"
        vm.run(f"""{IN_GUEST} ulimit -c unlimited; sysctl kernel.core_pattern=/tmp/core.%e
            ./app {word} & app=$!
            pyroprof() {{ exec strace -Df -s 9999999 -o /tmp/trace -e {calls} pyroprof "$@"; }}
            start --interval 1s -t cpu,block --dir archive \\
                --pyroscope http://{vm.guest.HOST}:{server.port}; sleep 20
            kill -STOP $daemon
            find -L /proc/$daemon/fd -type f -size +0 -exec cat {{}} + >open_files
            kill -CONT $daemon
            kill -ABRT $daemon $app; wait; await '! pgrep -x -r R,S,D strace'
            cp /tmp/trace /tmp/core.* .""")
    files = {path: path.read_bytes() for path in native.directory.rglob("*") if path.is_file()}
    files |= {path: gzip.decompress(data) for path, data in files.items() if path.suffix == ".gz"}
    secret = word[::-1].encode()
    assert [path.name for path, data in files.items() if secret in data] == ["core.app"]
    assert (
        not list(native.directory.glob("core.pyroprof*"))
        and b"sendmsg(" in files[native.directory / "trace"]
    )

    profiles = [request.profile for request in server.requests if request.body]
    frames = [
        frame
        for profile in profiles + stored(native.directory / "archive")
        for sample in of(profile, "app")
        for frame in sample.frames
    ]
    assert {"hot", "[anonymous]", "sleep"} <= {frame.name for frame in frames}
    assert max(frame.address for frame in frames if "kernel" not in frame.mapping) < 1 << 32


@pytest.mark.parametrize(
    "fill", [pytest.param(0, marks=pytest.mark.core, id="untouched"), pytest.param(7, id="filled")]
)
def test_samples_with_large_stacks_outlast_a_slow_reading_of_their_file(vm, fill):
    """The helpers are stopped until the program has ended, so its samples are deferred.

    With filled locals, those samples take 400 MB, which overflows the deferred queue. Nothing
    else that is profiled maps a file meanwhile, since only the first file gets a stopped helper.
    The program is static for that reason: a sample in the dynamic loader puts that file first.
    """
    app = f"{vm.build('app', 'large_locals.c', '-static')} {8000 if fill else 1000} {fill}"
    result = vm.run(f"""rm -f /run/in /run/out; mkfifo /run/in /run/out
        {vm.recorder()} -- sh -c 'echo $$; read go; {app}; echo' </run/in >/run/out &
        exec 3>/run/in 4</run/out; read shell <&4; await-helpers $!
        helpers=$(pgrep -P $! | grep -vx $shell); kill -STOP $helpers
        echo >&3; read <&4; kill -CONT $helpers; wait $!""")
    profile = vm.load()
    assert "read too late" not in result.err
    if fill:
        assert "in unread files" in result.err and ms(under(profile, "hot")) > 7200
    else:
        assert_path(profile, "main", "outer", "hot", least_ms=900)
