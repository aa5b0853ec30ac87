# SPDX-License-Identifier: Apache-2.0
"""Go, by every linker and build mode and through every switch of stacks, against Go's own tools."""

import re

import pytest
from languages import GOS, from_conda
from machines import WORKLOADS
from stacks import calls, count, has_user_stack, in_order, under

full = pytest.mark.full
SETTINGS = "GOTOOLCHAIN=local GOENV=off GOFLAGS=-buildvcs=false CGO_ENABLED=1"
BUILDS = {
    "lld-pie": ("-buildmode=pie", "-linkmode=external -extldflags=-fuse-ld=lld"),
    "internal": ("", "-linkmode=internal"),
    "internal-pie": ("-buildmode=pie", "-linkmode=internal"),
    "bfd": ("", "-linkmode=external"),
    "bfd-pie": ("-buildmode=pie", "-linkmode=external"),
    "bfd-static": ("", "-linkmode=external -extldflags=-static"),
    "gold-pie": ("-buildmode=pie", "-linkmode=external -extldflags=-fuse-ld=gold"),
    "lld": ("", "-linkmode=external -extldflags=-fuse-ld=lld"),
    "mold-pie": ("-buildmode=pie", "-linkmode=external -extldflags=-fuse-ld=mold"),
    "relr": ("-buildmode=pie", "-linkmode=external -extldflags=-Wl,-z,pack-relative-relocs"),
    "c-shared": ("-buildmode=c-shared", "-extldflags=-fuse-ld=lld"),
    "c-archive": ("-buildmode=c-archive", ""),
    "plugin": ("-buildmode=plugin", ""),
}
OLDER = ["1.19", "1.21", "1.24"]


def go_command(shell, version=None):
    go = from_conda("go", version) if version else "go"
    flags = " GOFLAGS=" * (version == "1.17")  # Go 1.17 has no -buildvcs
    return f"{SETTINGS}{flags} CC={shell.toolchain.prefix}gcc {go}"


def build_survey(native, go, build):
    """Leaves `full` and its stripped copy. Returns the command that runs the copy."""
    mode, link = BUILDS[build]
    source = WORKLOADS / "survey"
    native.here(f"cp {source}/* .; {go} build {mode} -ldflags='{link}' -o full survey.go")
    command = "./stripped"
    if build == "c-archive":
        native.here("mv full survey.a; gcc -o full host.c survey.a -lpthread")
    elif build == "c-shared":
        native.here("strip -o stripped full; gcc -o host host.c ./stripped")
        return "./host"
    elif build == "plugin":
        native.here(f"{go} build -o host loader.go")
        command = "./host ./stripped"
    native.here("strip -o stripped full")
    return command


def innermost_frames(profile):
    """For each address in Go code: its function, and the innermost of its inlined calls."""
    found = {}
    for frame in (frame for sample in profile.samples for frame in sample.frames):
        if frame.mapping.endswith("/stripped") and frame.file:
            function = found[frame.address][0] if frame.inlined else frame.name
            found[frame.address] = function, f"{frame.file}:{frame.line}"
    return found


@pytest.mark.parametrize(
    ("version", "build"),
    [(None, "lld-pie")]
    + [pytest.param(None, build, marks=full) for build in list(BUILDS)[1:]]
    + [pytest.param(old, build, marks=full) for old in OLDER for build in ("internal", "lld-pie")],
)
def test_stripped_program_has_the_names_and_lines_of_addr2line(
    native, version, build, record_property
):
    go = go_command(native, version)
    command = build_survey(native, go, build)
    profile = native.record(f"{command} 1200", "-F 2999")
    ours = innermost_frames(profile)
    record_property("addresses", len(ours))
    assert len(ours) >= 1000, profile.result.err
    (native.directory / "addresses").write_text("".join(f"{address:#x}\n" for address in ours))
    said = native.here(f"{go_command(native)} tool addr2line full <addresses").splitlines()
    assert list(ours.values()) == list(zip(said[::2], said[1::2], strict=True))


def test_inlined_calls_are_those_of_the_runtime(native):
    """The program prints its own stack from the function in which it then works."""
    command = build_survey(native, go_command(native), "internal")
    profile = native.record(f"{command} 300 inlined")
    theirs = [tuple(line.split()) for line in profile.result.out.splitlines()]
    samples = under(profile, "main.innermost")
    assert count(samples) > 100
    for sample in samples:
        frames = sample.frames[: sample.names.index("main.innermost")]
        assert [(f.name, f"{f.file}:{f.line}") for f in reversed(frames)][:-1] == theirs[2:-1]
        assert sum(frame.inlined for frame in sample.frames) >= 2


@full
def test_program_with_no_sections_is_named(native):
    build_survey(native, go_command(native), "internal")
    native.here("llvm-objcopy --strip-sections full stripped")
    assert count(under(native.record("./stripped 300 inlined"), "main.innermost")) > 100


def build_switches(shell, version=None, flags="-o app"):
    go = go_command(shell, version)
    sysroot = f"CGO_CFLAGS='-O2 -g {shell.toolchain.flags}' CGO_LDFLAGS='{shell.toolchain.flags}'"
    shell.here(f"cp {WORKLOADS}/switches/* .; {sysroot} {go} build {flags}")


def is_subsequence(wanted, names):
    rest = iter(names)
    return all(name in rest for name in wanted)


C_LEAF = ("runtime.cgocall", "runtime.asmcgocall", "call_c", "count_in_c")
CALLBACK = ("call_back", "crosscall2", "runtime.cgocallback", "main.Callback")
# Functions that run off the goroutine's stack, each with the callers that it must have.
SWITCHES = {
    "runtime.copystack": ("runtime.goexit", "runtime.morestack", "runtime.copystack"),
    "runtime.callers.func1": (
        "main.main",
        "main.inspect",
        "runtime.callers",
        "runtime.systemstack",
    ),
    "count_in_c": C_LEAF,
    "main.count": CALLBACK,
}


def share(samples, test):
    return count(filter(test, samples)) / count(samples)


def record_second_run(vm, first, second):
    """Returns the samples of the second command only.

    Go's walker program is loaded once the executable has been read, which is slow in an emulator.
    """
    script = f"{first}; await-helpers $PPID; {second} & echo $!; wait"
    profile = vm.record(f"sh -c '{script}'", "--no-lines")
    profile.samples = [s for s in profile.samples if s.labels.get("pid") == int(profile.result.out)]
    return profile


def is_vdso_function(frame):
    """On arm64, the signal trampoline is there too."""
    return frame.mapping == "[vdso]" and frame.name != "__kernel_rt_sigreturn"


def assert_handlers_have_callers(samples):
    """A trampoline is in the user's frames while a handler runs, and as it returns."""
    handling = [s for s in samples if re.search("sigreturn|restore_rt", " ".join(calls(s)))]
    assert count(handling) >= 20
    assert share(handling, lambda s: calls(s)[0] in ("runtime.goexit", "runtime.mcall")) >= 0.9


@pytest.mark.parametrize(
    "version",
    [pytest.param(None, marks=pytest.mark.core)] + [pytest.param(old, marks=full) for old in GOS],
)
def test_goroutines_callers_are_above_every_switch(vm, version, record_property):
    build_switches(vm, version)
    kinds = "grow inspect clock signals callC nest"
    kinds += " thread" * (version is None or version >= "1.21")
    profile = record_second_run(vm, "./app 100 clock", f"./app 1000 {kinds}")
    samples = list(filter(has_user_stack, profile.samples))
    whole = share(samples, lambda sample: sample.names[0] != "[truncated]")
    record_property("whole", f"{whole:.2%} of {count(samples)}")
    assert whole >= 0.99, profile.result.err
    assert share(samples, lambda s: "[unknown]" in s.names) < 0.01
    for mark, path in SWITCHES.items():
        there = under(profile, mark)
        assert count(there) >= 20, mark
        assert share(there, lambda s, path=path: is_subsequence(path, s.names)) >= 0.9, mark
    growing = under(profile, "runtime.copystack")
    assert share(growing, lambda s: in_order(s.names, "main.fresh", "main.climb")) >= 0.9
    assert_handlers_have_callers(samples)
    in_vdso = [s for s in samples if any(map(is_vdso_function, s.frames))]
    assert share(in_vdso, lambda s: "main.clock" in s.names) >= 0.9
    nested = ("runtime.goexit", "main.nest", *CALLBACK, *CALLBACK, *C_LEAF)
    inside = [s for s in under(profile, "main.nest") if "count_in_c" in s.names]
    assert count(inside) >= 20 and all(is_subsequence(nested, s.names) for s in inside)
    if "thread" in kinds:
        assert count(s for s in under(profile, "c_thread") if "main.count" in s.names) >= 50
        assert all(calls(s)[1] == "start_thread" for s in under(profile, "c_thread"))


def test_signal_handlers_have_callers_without_a_c_library(vm):
    vm.here(f"cp {WORKLOADS}/switches/* .; {SETTINGS} CGO_ENABLED=0 go build -o app")
    assert_handlers_have_callers(
        record_second_run(vm, "./app 100 clock", "./app 2000 signals").samples
    )


@pytest.mark.parametrize("mode", ["c-shared", "c-archive"])
def test_c_program_that_calls_go_is_whole(vm, mode):
    library = {"c-shared": "libgo.so", "c-archive": "libgo.a"}[mode]
    build_switches(vm, flags=f"-buildmode={mode} -o {library}")
    program = vm.build("app", "switches/calls.c", f"-DHOST ./{library}")
    profile = record_second_run(vm, f"{program} 300", f"{program} 2000")
    path = ("_start", "main", "use_go", "crosscall2", "main.Callback")
    for mark in "main.count", "count_in_c":
        assert count(under(profile, mark)) > 100
        assert share(under(profile, mark), lambda s: is_subsequence(path, s.names)) >= 0.9


def test_perf_marks_what_lies_on_a_stack_that_it_cannot_read(native):
    build_switches(native)
    profile = native.record("./app 300 grow inspect nest")
    for sample in under(profile, "runtime.copystack"):
        assert sample.names[0] == "[truncated]" or in_order(sample.names, "main.climb")
    assert "at a switch to a stack that was not read" in profile.result.err
    assert share(under(profile, "runtime.callers.func1"), lambda s: "main.main" in s.names) >= 0.99
    path = ("main.nest", "[unknown]", "runtime.cgocallback", "main.Callback", "main.count")
    assert share(under(profile, "main.count"), lambda s: is_subsequence(path, s.names)) >= 0.99


def hot_inlined_calls(native, go, profile):
    """Each call that is inlined only because the profile says that it is hot."""
    flags = f"-pgo={profile} -gcflags=all=-d=pgodebug=1"
    said = native.here(f"{go} build {flags} -o optimised survey.go 2>&1")
    return set(re.findall(r"hot-budget check allows inlining for call (\S+) .* at (\S+)", said))


def test_wrappers_are_left_out_as_in_gos_own_profile(native):
    """The compiler wraps the call in `go fresh(levels, done)`."""
    build_switches(native)
    assert re.search(r"main\.grow\.(gowrap|func)1", native.here("nm app"))
    samples = under(native.record("./app 300 grow"), "main.climb")
    starts = {tuple(s.names[:2]) for s in samples if s.names[0] != "[truncated]"}
    assert starts == {("runtime.goexit", "main.fresh")}


@full
def test_pgo_inlines_what_it_does_with_gos_own_profile(native, record_property):
    """All three profilers watch one run. The daemon's files are merged by `report`."""
    go = go_command(native)
    command = build_survey(native, go, "internal")
    native.run(f"""
        {command} 30000 own.pprof & service=$!
        pyroprof daemon --source perf -F 997 -p $service --interval 5s --state-dir state \\
            --dir files & daemon=$!
        {native.recorder("-F 997 -p $service")}
        kill $daemon || true; wait $daemon
        pyroprof report -o merged.pb.gz files""")
    theirs = hot_inlined_calls(native, go, "own.pprof")
    assert len(theirs) > 50
    for name in "out.pb.gz", "merged.pb.gz":
        shared = theirs & hot_inlined_calls(native, go, name)
        record_property(name, f"{len(shared)} of {len(theirs)}")
        assert len(shared) >= 0.9 * len(theirs)
