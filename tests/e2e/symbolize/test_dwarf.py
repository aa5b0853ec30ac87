# SPDX-License-Identifier: Apache-2.0
"""Every form of DWARF gives the functions, inlined calls and lines that llvm-symbolizer does."""

import re

import pprof
import pytest
from machines import WORKLOADS
from stacks import ms, under
from symbolizer import chains, disagreements, write_unnamed

UNITS = f"{WORKLOADS}/units/first.cc {WORKLOADS}/units/second.cc"
SPLIT, SPLIT_4 = "-g -gsplit-dwarf", "-gdwarf-4 -gsplit-dwarf"
DETACH = "objcopy --only-keep-debug app app.debug; strip app"
LINK = "objcopy --add-gnu-debuglink=app.debug app"
DWZ = "cp app twin; dwz {} -m shared.debug -M $PWD/shared.debug app twin; rm twin"

# The compiler, its flags, and what is then done to the files. `symbols` is the --debug-dir.
FORMS = {
    "dwo": ("g++", SPLIT, ""),
    "dwp-4": ("g++", SPLIT_4, "dwp -e app; rm *.dwo"),
    "clang-llvm-dwp": ("clang++", SPLIT, "llvm-dwp -e app -o symbols/app.dwp; rm *.dwo"),
    "zstd": ("g++", "-g", "objcopy --compress-debug-sections=zstd app"),
    "zlib-gnu": ("g++", "-g -gz=zlib-gnu", ""),
}
MORE_FORMS = {
    "dwo-4": ("g++", SPLIT_4, ""),
    "dwo-64": ("g++", f"{SPLIT} -gdwarf64", ""),
    "dwo-types": ("g++", f"{SPLIT} -fdebug-types-section", ""),
    "dwo-zlib": ("g++", f"{SPLIT} -gz", ""),
    "dwo-zlib-gnu": ("g++", f"{SPLIT} -gz=zlib-gnu", ""),
    "dwo-in-debug-dir": ("g++", SPLIT, "mv *.dwo symbols"),
    "dwo-of-debug-file": ("g++", SPLIT, f"{DETACH}; {LINK}; mkdir .debug; mv *.d[ew]* .debug"),
    "llvm-dwp-4": ("g++", SPLIT_4, "llvm-dwp -e app -o app.dwp; rm *.dwo"),
    "dwp-zstd": (
        "g++",
        SPLIT_4,
        "dwp -e app; rm *.dwo; for f in app app.dwp; do "
        "objcopy --compress-debug-sections=zstd $f; done",
    ),
    "clang-dwo": ("clang++", SPLIT, ""),
    "clang-dwo-4": ("clang++", SPLIT_4, ""),
    "clang-dwp-4": ("clang++", SPLIT_4, "dwp -e app; rm *.dwo"),
    "clang-single": ("clang++", "-g -gsplit-dwarf=single", "test ! -e first.dwo"),
    "clang-single-4": ("clang++", "-gdwarf-4 -gsplit-dwarf=single", "mv *.o symbols"),
    "clang-inlining-4": ("clang++", f"{SPLIT_4} -fsplit-dwarf-inlining", ""),
    "dwarf-2": ("g++", "-gdwarf-2", ""),
    "dwarf-3": ("g++", "-gdwarf-3", ""),
    "zlib": ("g++", "-g -gz", ""),
    "debug-file-zstd": (
        "g++",
        "-g",
        f"{DETACH}; objcopy --compress-debug-sections=zstd app.debug; {LINK}",
    ),
    "debug-file.xz": ("g++", "-g", f"{DETACH}; {LINK}; xz app.debug"),
    "debug-file.gz": ("g++", "-g", f"{DETACH}; {LINK}; gzip app.debug; mv app.debug.gz symbols"),
    "dwz": ("g++", "-g", DWZ.format("")),
    "dwz-5": ("g++", "-g", DWZ.format("-5")),
    "dwz-zstd-in-debug-dir": (
        "g++",
        "-g",
        DWZ.format("")
        + "; objcopy --compress-debug-sections=zstd shared.debug symbols/shared.debug"
        "; rm shared.debug",
    ),
}


def build(shell, compiler, flags, then=""):
    """Makes `app`, and in `plain/` the same code with its DWARF whole."""
    whole = re.sub(r"-gsplit\S*|-gz\S*|-fsplit\S*", "", flags)
    link = f"{compiler} -Wl,--build-id first.o second.o"
    shell.here(f"""mkdir -p plain symbols
        (cd plain; {compiler} -O2 {whole} -c {UNITS}; {link} -o app)
        {compiler} -O2 {flags} -c {UNITS}; {link} {flags} -o app
        for f in app plain/app; do objcopy -O binary -j .text $f $f.text; done
        cmp app.text plain/app.text; rm *.text
        {then}""")


def assert_as_llvm(shell, profile, reference="plain/app"):
    found = chains(profile, "app")
    assert not disagreements(found, shell.directory / reference)
    for unit in ("mix::first", "mix::second"):
        assert any(len(frames) == 3 and frames[0].name == unit for frames in found.values())


def symbolize(shell, places):
    result = shell.run(f"pyroprof symbolize {places} -o named.pb.gz unnamed.pb.gz")
    return pprof.parse((shell.directory / "named.pb.gz").read_bytes()), result.err


@pytest.mark.parametrize(
    "form", [*FORMS, *(pytest.param(form, marks=pytest.mark.full) for form in MORE_FORMS)]
)
def test_each_form_gives_llvms_frames(native, form):
    """`record` at the addresses that it samples, and `symbolize` at every instruction."""
    build(native, *{**FORMS, **MORE_FORMS}[form])
    result = native.run(f"{native.recorder('--debug-dir symbols')} -- ./app 150")
    assert "inlined calls" not in result.err
    assert_as_llvm(native, pprof.parse((native.directory / "out.pb.gz").read_bytes()))
    write_unnamed(native, "app", "unnamed.pb.gz")
    profile, err = symbolize(native, "-d .")
    assert "warning" not in err
    assert_as_llvm(native, profile)


@pytest.mark.parametrize(
    "link",
    [
        "gcc -g -O2 u?.c -o app",
        "gcc -g -O2 -flto -flto-partition=1to1 u?.c -o app",
        "gcc -g -O2 u?.c -o app; dwz app",
        "clang -g -O2 -c u2.c; gcc -g -O2 u[01].c u2.o u[34].c -o app",
    ],
    ids=["plain", "lto", "dwz", "no-aranges"],
)
def test_one_unit_of_compressed_dwarf_gives_llvms_frames(native, link):
    """Only that unit is inflated at first. With LTO or dwz its names are in other units."""
    (native.directory / "step.h").write_text(
        "extern volatile int v;\nstatic inline void step(int n) {\nv *= n;\nv ^= n;\n}\n"
    )
    for n in range(5):
        main = "" if n else "volatile int v; void f1(), f2(), f3(), f4();\n"
        main += "" if n else "int main() { f0(); f1(); f2(); f3(); f4(); }\n"
        body = f"__attribute__((noinline)) void f{n}(void) {{\nstep({n + 3});\nstep(v);\n}}\n"
        (native.directory / f"u{n}.c").write_text('#include "step.h"\n' + "\n" * n + body + main)
    native.here(f"{link}; cp app plain; objcopy --compress-debug-sections=zlib app")
    assert re.search(r"\.debug_info .* C ", native.here("readelf -SW app"))
    for function in "f0", "f2", "f4":
        write_unnamed(native, "app", "unnamed.pb.gz", only=function)
        found = chains(symbolize(native, "-d app")[0], "app")
        assert [function, "step"] in [[frame.name for frame in chain] for chain in found.values()]
        assert not disagreements(found, native.directory / "plain")


@pytest.mark.full
def test_inlined_calls_in_a_skeleton_need_no_dwo_file(native):
    build(native, "clang++", f"{SPLIT} -fsplit-dwarf-inlining", "rm *.dwo")
    profile = native.record("./app 150")
    assert "inlined calls" not in profile.result.err
    assert_as_llvm(native, profile, "app")


@pytest.mark.full
def test_dwo_files_that_were_moved_with_the_program_are_found(native):
    build(native, "g++", SPLIT, "mkdir installed; mv app *.dwo installed")
    assert_as_llvm(native, native.record("installed/app 150"))


REFUSALS = {
    "missing-dwo": (SPLIT, "rm second.dwo", r"second\.dwo is not found"),
    "stale-dwo": (
        SPLIT,
        f"g++ -O1 {SPLIT} -Dtwist=wrong -c {WORKLOADS}/units/second.cc",
        r"second\.dwo or its \.dwp file is of another build",
    ),
    "stale-dwp": (
        SPLIT_4,
        f"g++ -O1 {SPLIT_4} -Dtwist=wrong -c {UNITS}; dwp -o app.dwp *.dwo; rm *.dwo",
        r"first\.dwo or its \.dwp file is of another build.*, and so for 1 more",
    ),
    "fifo-for-dwo": (SPLIT, "rm second.dwo; mkfifo second.dwo", r"second\.dwo is not found"),
    "stale-dwz": (
        "-g",
        DWZ.format("")
        + f"; g++ -O2 -g -Dtwist=wrong {UNITS} -o a; cp a b; dwz -m shared.debug a b",
        r"dwz's file \S*shared\.debug is not found, or is of another build",
    ),
}


@pytest.mark.parametrize(
    "case", [c if c == "stale-dwo" else pytest.param(c, marks=pytest.mark.full) for c in REFUSALS]
)
def test_a_missing_or_foreign_file_is_refused_by_name(native, case):
    flags, then, message = REFUSALS[case]
    build(native, "g++", flags, then)
    profile = native.record("./app 200")
    (warning,) = [line for line in profile.result.err.splitlines() if "inlined calls" in line]
    assert re.search(message, warning)
    assert ms(under(profile, "mix::second")) > 20
    assert not any("wrong" in name for sample in profile.samples for name in sample.names)
    assert all(frames[-1].line for frames in chains(profile, "app").values() if frames[0].file)


@pytest.mark.x86
@pytest.mark.parametrize("form", ["dwo", "dwp", "dwz"])
def test_files_are_found_in_the_targets_own_root(vm, form):
    """The debug files have mode 600.

    From Linux 5.6, they are also behind absolute links that resolve only in the target's root.
    """
    flags, then, files = {
        "dwo": (SPLIT, "", "first.dwo second.dwo"),
        "dwp": (SPLIT_4, "dwp -e app; rm *.dwo", "app.dwp"),
        "dwz": ("-g", DWZ.format(""), "shared.debug"),
    }[form]
    build(vm, "g++ -static", flags, f"{then}\nmkdir kept; mv app {files} kept")
    vm.run(f"""root=$(mktemp -d); mkdir -p $root$PWD $root/old; cp -r kept $root
        mv $root/kept/app $root$PWD; chmod 600 $root/kept/*
        link='ln -s '; printf '5.6\\n%s\\n' $(uname -r) | sort -CV || link="cp -p $root"
        for f in {files}; do $link/kept/$f $root$PWD/$f; done
        unshare -m bash -ec 'mount --bind $1 $1; pivot_root $1 $1/old; exec $0/app 6e4' $PWD $root &
        trap "kill $!" EXIT
        until grep -qx app /proc/$!/comm; do kill -0 $!; sleep 0.1; done
        {vm.recorder("-d 2s")} -p $!""")
    assert_as_llvm(vm, vm.load())


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -g",
        pytest.param("gcc -gdwarf-4 -fuse-ld=gold", marks=pytest.mark.full),
        pytest.param("clang -g -gz -fuse-ld=lld", marks=pytest.mark.full),
    ],
)
def test_a_function_that_the_linker_discards_lends_no_lines_or_calls(native, compiler):
    """The discarded function's DWARF stays at address 0, and its range is large enough to cover
    main().
    """
    calls = "".join(f"if (v) ghost({number});\n" for number in range(3, 400))
    steps = "".join(f"v = v * {number} + (v >> 2);\n" for number in range(3, 60))
    (native.directory / "a.c").write_text(
        "volatile int v;\n"
        "static inline __attribute__((always_inline)) void ghost(int n) { v = v * n; v ^= n; }\n"
        f"int main(void) {{\n{steps}}}\nvoid unused(void) {{\n{calls}}}\n"
    )
    native.here(f"{compiler} -O1 -ffunction-sections -Wl,--gc-sections,--build-id a.c -o app")
    write_unnamed(native, "app", "unnamed.pb.gz")
    found = chains(symbolize(native, "-d app")[0], "app").values()
    in_main = [frames for frames in found if frames[0].name == "main"]
    assert all(len(frames) == 1 for frames in in_main)
    assert set(range(4, 61)) <= {frames[0].line for frames in in_main} <= set(range(3, 62))


def sampled_addresses(shell, command, program, reference):
    shell.rate = 9999
    found = chains(shell.record(command), program)
    print(f"{len(found)} addresses, {sum(len(f) > 1 for f in found.values())} with inlined calls")
    assert len(found) >= 1000 and sum(len(frames) > 1 for frames in found.values()) >= 500
    assert not disagreements(found, shell.directory / reference)
    return {frame.name for frames in found.values() for frame in frames}


def every_instruction(shell, program, step):
    write_unnamed(shell, program, "unnamed.pb.gz", step)
    profile, err = symbolize(shell, f"-d {program}")
    found = chains(profile, program)
    print(f"{len(found)} instructions")
    assert "warning" not in err and len(found) > 5000
    assert not disagreements(found, shell.directory / program)


@pytest.mark.full
@pytest.mark.parametrize(
    "compiler",
    ["g++ -g", "g++ -g -flto", f"g++ {SPLIT}", "clang++ -g", f"clang++ {SPLIT_4}"],
)
def test_a_thousand_sampled_addresses_of_cplusplus_agree_with_llvm(native, compiler):
    native.here(f"{compiler} -std=c++17 -O2 -Wl,--build-id -o app {WORKLOADS}/containers.cc")
    names = sampled_addresses(native, "./app 3000", "app", "app")
    assert not [name for name in names if name.startswith("_Z")]
    every_instruction(native, "app", 3)


@pytest.mark.full
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-C symbol-mangling-version=v0",
        "-C split-debuginfo=packed",
        "-C split-debuginfo=unpacked",
        "-C split-debuginfo=packed -C lto",
    ],
)
def test_a_thousand_sampled_addresses_of_rust_agree_with_llvm(native, flags):
    native.here(f"rustc -O -g -C link-arg=-Wl,--build-id {flags} {WORKLOADS}/collections.rs -o app")
    names = sampled_addresses(native, "./app 3000", "app", "app")
    assert not [name for name in names if re.search(r"^_ZN|^_R|\$|\.\.|::h[0-9a-f]{16}", name)]
    every_instruction(native, "app", 5)
