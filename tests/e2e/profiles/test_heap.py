# SPDX-License-Identifier: Apache-2.0
"""Heap profiles, through uprobes."""

import re
import subprocess

import pytest
from daemons import IN_GUEST, stored
from machines import ROOT
from reports import rows_of
from stacks import in_order, is_whole, under

from kmod import PATCHED

COUNT, SIZE = 20, 100_000


def total(profile, name, column):
    return sum(sample.values[column] for sample in under(profile, name))


@pytest.mark.core
def test_leak_stands_out_of_churn(vm, record_property):
    vm.build("heap", "heap.c", "-pthread")
    plain = vm.run("./heap leak 12000").out
    profile = vm.record("./heap leak 12000", "-t heap -F 4999 --no-lines")
    leaked, churned = 12000 * 1000, 12000 * sum(range(100, 4000, 900))
    errors = total(profile, "leak", "inuse_space") / leaked, total(profile, "churn", "alloc_space")
    record_property("errors", f"{errors[0] - 1:+.1%}, {errors[1] / churned - 1:+.1%}")
    assert profile.result.out == plain
    assert total(profile, "leak", "inuse_space") == pytest.approx(leaked, rel=0.1)
    assert total(profile, "leak", "inuse_objects") == pytest.approx(12000, rel=0.1)
    assert total(profile, "churn", "alloc_space") == pytest.approx(churned, rel=0.1)
    assert total(profile, "churn", "inuse_space") == 0
    for sample in under(profile, "leak"):
        assert is_whole(sample) and in_order(sample.names, "main", "leak", "malloc")
    first = rows_of(vm.run("pyroprof report out.pb.gz").out)[0]
    assert (first["FUNCTION"], first["MOSTLY IN"]) == ("leak", "malloc")


BUILDS = {
    "glibc": ("g++", "-x c++", ""),
    "jemalloc": ("g++", "-x c++", "-l:libjemalloc.so.2"),
    "musl": ("musl-gcc", "", ""),
}


@pytest.mark.parametrize(
    "allocator",
    [
        pytest.param("glibc", marks=[pytest.mark.core, pytest.mark.every_kernel]),
        "jemalloc",
        pytest.param("musl", marks=pytest.mark.x86),
    ],
)
def test_each_way_to_allocate_and_free(vm, allocator):
    compiler, language, library = BUILDS[allocator]
    vm.build("heap", "heap.c", f"-pthread -w {library}", f"{compiler} {language}")
    plain = vm.run("./heap kinds").out
    settle = "" if allocator == "glibc" else "export SETTLE_MS=8000"
    profile = vm.record("./heap kinds", "-t heap --no-lines", before=settle)
    assert profile.result.out == plain
    names = set(re.findall(r"\b(?:kept|freed)_\w+", vm.here("nm heap")))
    assert len(names) == (11 if allocator == "musl" else 13)
    for name in names:
        size = SIZE // 2 if name == "freed_by_realloc" else SIZE
        in_use = COUNT * size * name.startswith("kept")
        assert total(profile, name, "alloc_space") == pytest.approx(COUNT * size, rel=0.01), name
        assert total(profile, name, "inuse_space") == in_use, name
    assert not under(profile, "failed_malloc")


def test_running_process_is_unharmed_by_a_kill_and_an_unload(vm):
    vm.build("heap", "heap.c", "-pthread")
    result = vm.run(f"""{PATCHED} ./heap churn & target=$!
        {vm.recorder("-t heap --no-lines --heap-budget 0 -p $target")} & await_probes $target
        sleep 2; kill $!; wait $!; patched $target
        {vm.recorder("-t heap --heap-budget 0 -p $target", "x.pb.gz")} & await_probes $target
        kill -9 $!; until rmmod pyroprof 2>/dev/null; do sleep 0.2; done; modprobe pyroprof
        patched $target; touch stop; wait $target""")
    assert result.out.split() == ["0", "0", "0"]
    assert total(vm.load(), "churn", "alloc_objects") > 100


RULES = """
profile_types: [cpu, heap]
heap_budget: %d
relabel_configs:
- {source_labels: [__meta_process_comm], regex: chosen, target_label: __profile_types__,
   replacement: 'cpu, heap'}
"""


def test_daemon_watches_only_chosen_targets_until_they_cost_too_much(vm):
    vm.build("chosen", "heap.c", "-pthread")
    (vm.directory / "config.yaml").write_text(RULES % 0)
    (vm.directory / "strict.yaml").write_text(RULES % 100)
    result = vm.run(f"""{IN_GUEST} {PATCHED} state_in_memory; cp chosen other
        start -c config.yaml --interval 2s
        ./chosen churn & chosen=$!; nice ./other churn & other=$!
        until ls state/spool/*.heap.pb.gz >/dev/null 2>&1; do sleep 0.5; done; patched $other
        cp strict.yaml config.yaml; kill -HUP $daemon
        until pyroprof status --state-dir state | grep -q ^Heaps; do sleep 0.5; done
        until [ $(patched $chosen) = 0 ]; do sleep 0.5; done
        touch stop; wait $chosen $other; stop; cp -r state/spool .""")
    assert result.out.split() == ["0", "0", "0"]
    assert re.search(r"no longer watching the heap of chosen .* over 100 calls", result.err)
    samples = [one for profile in stored(vm.directory / "spool", "heap") for one in profile.samples]
    assert {sample.labels.get("comm", "chosen") for sample in samples} == {"chosen"}
    assert any("churn" in sample.names for sample in samples)


def test_in_use_outlasts_a_change_of_rate_and_the_end_of_its_watch(vm):
    """Half is freed after the change of rate. The rest still shows once the budget is passed."""
    vm.build("chosen", "heap.c", "-pthread")
    (vm.directory / "rate.yaml").write_text("frequency: 99")
    result = vm.run(f"""{IN_GUEST} {PATCHED} mkfifo /run/orders
        ./chosen on_demand </run/orders >/dev/null & target=$!; exec 3>/run/orders; rm /run/orders
        start -t cpu,heap --heap-budget 100 -c rate.yaml --interval 1s -p $target 3>&-
        keep() {{ await_intervals 3; cp $(ls state/spool/*.heap.pb.gz | tail -1) $1.pb.gz; }}
        await_probes $target; sleep 2; echo l >&3; keep leaked
        echo frequency: 49 >rate.yaml; kill -HUP $daemon
        await 'grep "sampling at 49" log'; keep slower
        echo f >&3; keep freed
        echo c >&3; until grep -q 'no longer' log; do sleep 0.3; done; keep ended
        exec 3>&-; stop""")
    assert "sampling at 49" in result.err
    for name, halves in ("leaked", 2), ("slower", 2), ("freed", 1), ("ended", 1):
        profile = vm.load(f"{name}.pb.gz")
        in_use = total(profile, "main", "inuse_space")
        assert in_use == pytest.approx(halves * COUNT * SIZE, rel=0.01), name
        assert ("since it passed heap_budget" in str(profile.comments)) == (name == "ended")


def test_managed_heap_is_said_to_be_out_of_sight(vm):
    """The program prints its growth in MiB. Python takes such small objects from its own pools."""
    (vm.directory / "grow.py").write_text("""import resource, time
chain = None
for number in range(500_000):
    chain = (chain, number)
time.sleep(5); print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, flush=True)
import os; os._exit(0)""")
    profile = vm.record("/usr/bin/python3 grow.py", "-t heap --no-lines --heap-budget 0")
    for text in profile.result.err, vm.run("pyroprof report out.pb.gz").err:
        growth = re.search(r"grew by ([\d.]+) ?MiB.*Python's own heap is out of sight", text)[1]
        assert float(growth) == pytest.approx(float(profile.result.out), abs=8)


def test_reload_that_drops_a_target_takes_its_probes_out(vm):
    vm.build("chosen", "heap.c", "-pthread")
    (vm.directory / "config.yaml").write_text(RULES % 0 + "- {regex: none, action: drop}")
    result = vm.run(f"""{IN_GUEST} {PATCHED} state_in_memory; start -c config.yaml --interval 2s
        ./chosen churn & target=$!; await_probes $target
        sed -i 's/regex: none/regex: ".*"/' config.yaml; kill -HUP $daemon
        until [ $(patched $target) = 0 ]; do sleep 0.5; done; touch stop; wait $target; stop""")
    assert result.out == "0\n" and "reloaded" in result.err


@pytest.mark.parametrize("library", ["libc.so.6", "libjemalloc.so.2"])
def test_decoder_agrees_with_objdump_on_every_instruction(native, library):
    """A probe in the middle of an instruction would break its process."""
    path = f"/usr/lib/x86_64-linux-gnu/{library}"
    sources = (
        f"-I{ROOT}/daemon {ROOT}/daemon/binary/instruction_x86_64.c "
        f"{ROOT}/daemon/base/{{util,log,text}}.c"
    )
    native.build("decode", "decode.c", f"{sources} -lunistring -ljansson -llzma")
    listing = native.run(f"objdump -d -j .text --insn-width=16 {path}").out
    rows = re.findall(r"^ +(\w+):\t([\da-f ]+?) *\t(?:bnd |repz )?(\S+) *(\S*)", listing, re.M)
    offsets = "\n".join(row[0] for row in rows)
    ours = subprocess.check_output([native.directory / "decode", path], input=offsets, text=True)
    assert len(rows) > 100_000
    for (offset, code, name, operand), line in zip(rows, ours.splitlines(), strict=True):
        jumps = name.startswith(("j", "loop")) and not operand.startswith("*")
        # objdump prints fwait and the x87 instruction after it as one.
        size = 1 if code.startswith("9b") else len(code.split())
        assert line == f"{size} {int(name == 'ret')} {operand if jumps else 0}", (offset, name)
