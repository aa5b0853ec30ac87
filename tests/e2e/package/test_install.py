# SPDX-License-Identifier: Apache-2.0
"""`make install`, and building elsewhere than on Debian."""

import re

import pytest
from languages import conda_create
from machines import PYROPROF, ROOT, WORKLOADS
from stacks import assert_path

COMMANDS = ["record", "daemon", "status", "doctor", "report", "upload", "symbolize", "top", "view"]

# RHEL 7's C library, kernel headers and elfutils, and Ubuntu 18.04's compiler.
OLD = """gcc_impl_linux-64=7.5 sysroot_linux-64=2.17 elfutils=0.176 jansson libcurl libmicrohttpd
    libnl libunistring ncurses pcre2 xz yaml zlib"""


def profile_with(shell, program):
    shell.build("app", "named.c")
    shell.run(f"{program} record --source perf -F 499 -o out.pb.gz -- ./app 500")
    assert_path(shell.load(), "main", "outer", "hot", least_ms=300)


@pytest.fixture
def staged(native):
    make = (
        f"make -s -C {ROOT} BUILD={PYROPROF.parent} PREFIX=/opt/x DESTDIR='{native.directory}/a b'"
    )
    native.run(f"{make} install")
    yield native.directory / "a b/opt/x"
    native.run(f"{make} uninstall")
    assert not [path for path in (native.directory / "a b").rglob("*") if not path.is_dir()]


def test_install_has_the_program_its_unit_pages_and_module_source(native, staged):
    profile_with(native, f"'{staged}/bin/pyroprof'")
    unit = (staged / "lib/systemd/system/pyroprof.service").read_text()
    assert "ExecStart=/opt/x/bin/pyroprof daemon\n" in unit
    for command in COMMANDS:
        page = (staged / f"share/man/man1/pyroprof-{command}.1").read_text().replace("\\-", "-")
        options = re.findall(r"--[a-z-]+", native.run(f"pyroprof {command} --help").out)
        assert f"pyroprof-{command} - " in page and all(option in page for option in options)
    (source,) = (staged / "src").iterdir()
    native.run(
        f"for part in Kbuild dkms.conf include kmod; do diff -r {ROOT}/$part '{source}'/$part; done"
    )


def test_install_loads_the_module_from_a_unit_and_drops_the_modules_load_file(native):
    """dracut copies every module that modules-load.d names into the initramfs."""
    lib = native.directory / "prefix/lib"
    (lib / "modules-load.d").mkdir(parents=True)
    (lib / "modules-load.d/pyroprof.conf").write_text("pyroprof\n")
    native.run(f"make -s -C {ROOT} BUILD={PYROPROF.parent} PREFIX={lib.parent} install")
    assert not list((lib / "modules-load.d").iterdir())
    (wanted,) = (lib / "systemd/system/multi-user.target.wants").iterdir()
    assert "modprobe --use-blacklist pyroprof\n" in wanted.read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["record", "report"]),
        ("record --s", ["--sample-type", "--source", "--stack-size"]),
        ("help re", ["record", "report"]),
        ("report --normalize t", ["time", "total"]),
        ("daemon --source m", ["module"]),
        ("daemon --source = p", ["perf"]),
        ("record -t he", ["heap"]),
        ("record -- ls --s", []),
    ],
)
def test_bash_completes(native, typed, offered):
    script = f"""source {ROOT}/packaging/completion/pyroprof.bash
        COMP_WORDS=(pyroprof {typed}); COMP_CWORD={len(typed.split())}
        _pyroprof pyroprof; echo ${{COMPREPLY[*]}}"""
    assert native.run(script).out.split() == offered


@pytest.mark.full
def test_fresh_clone_installs_and_runs_without_its_checkout(native):
    native.run(
        f"""git clone -q file://{ROOT} clone
        make -s -j$(nproc) -C clone install PREFIX=$PWD/prefix; rm -rf clone""",
        timeout=900,
    )
    profile_with(native, "prefix/bin/pyroprof")
    native.run(
        f"prefix/bin/pyroprof record --source perf -o x.html -- python3 {WORKLOADS}/mixed.py 1"
    )
    assert "<script" in (native.directory / "x.html").read_text()


@pytest.mark.full
def test_daemon_builds_against_glibc_2_17_and_runs_on_it(native):
    """The two small libraries that conda-forge lacks for it are linked from Debian's archives."""
    old = native.directory / "old"
    conda_create(old, OLD.split())
    libc = old / "x86_64-conda-linux-gnu/sysroot/lib64"
    # A library that needed these would look for them by its own path, and find this machine's.
    parts = "-Wl,--no-as-needed -ldl -lm -lrt"
    native.run(
        f"""cp -R /usr/include/protobuf-c old/include
        cp $(gcc -print-file-name=libiberty.a) $(gcc -print-file-name=libprotobuf-c.a) old/lib
        sed 's,=/usr.*,={old},' $(pkg-config --path libprotobuf-c) \\
            >old/lib/pkgconfig/libprotobuf-c.pc
        PKG_CONFIG_LIBDIR={old}/lib/pkgconfig make -s -j$(nproc) -C {ROOT} BUILD=$PWD/build \\
            CC={old}/bin/x86_64-conda-linux-gnu-gcc WERROR=-Werror ZSTD=0 \\
            CPPFLAGS='-isystem {old}/include' \\
            LDFLAGS='{parts} -Wl,-L{old}/lib,-rpath,{libc}:{old}/lib,-I{libc}/ld-linux-x86-64.so.2'
        """,
        timeout=900,
    )
    versions = re.findall(r"GLIBC_2\.(\d+)", native.run("readelf -V build/pyroprof").out)
    assert max(map(int, versions)) <= 17
    assert f"{libc}/libc.so.6" in native.run("LD_TRACE_LOADED_OBJECTS=1 build/pyroprof").out
    profile_with(native, "build/pyroprof")
    native.run("./app 1500 & build/pyroprof daemon --source perf --state-dir state -p $!")
    native.run("pyroprof report -o out.pb.gz state/archive")
    assert_path(native.load(), "main", "outer", "hot", least_ms=500)
