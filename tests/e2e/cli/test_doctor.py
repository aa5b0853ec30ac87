# SPDX-License-Identifier: Apache-2.0
"""`doctor`, and the kernels that refuse the module or restrict it."""

import re

import pytest
from images import own_guest
from stacks import assert_path

DOCTOR = "pyroprof doctor --state-dir state"


def findings(result):
    """The grade and the text, with any fix, by check."""
    rows = re.findall(r"^(ok|warn|FAIL) +(\w+) +(.*(?:\n +fix: .*)?)", result.out, re.MULTILINE)
    return {check: (grade, text) for grade, check, text in rows}


@pytest.mark.every_kernel
@pytest.mark.core
def test_doctor_passes_with_the_module_and_fails_on_the_fallback(vm):
    found = findings(vm.run(DOCTOR))
    assert found["features"] == ("ok", "none is missing")
    assert {found[check][0] for check in ("module", "versions", "kallsyms", "cgroups")} == {"ok"}
    assert int(re.search(r"module source: (\d+) samples", found["sample"][1])[1]) > 50
    assert float(re.search(r"the kernel took ([\d.]+) us a sample", found["cost"][1])[1]) > 0
    found = findings(vm.run(f"trap 'modprobe pyroprof' EXIT; rmmod pyroprof; {DOCTOR}", status=1))
    assert found["module"][0] == "FAIL" and found["module"][1].endswith("fix: modprobe pyroprof")
    assert found["sample"][0] == "FAIL" and "fallback" in found["sample"][1]
    assert "kernel not measured" in found["cost"][1]
    assert not (vm.directory / "state").exists()


def test_doctor_finds_a_blacklist_and_hidden_names(vm):
    script = f"""
        trap 'rm -r /run/modprobe.d; modprobe pyroprof; sysctl -q kernel.kptr_restrict=0' EXIT
        mkdir -p /run/modprobe.d; echo blacklist pyroprof >/run/modprobe.d/x.conf
        sysctl -q kernel.kptr_restrict=2; rmmod pyroprof; {DOCTOR}"""
    found = findings(vm.run(script, status=1))
    assert "modprobe is told: blacklist pyroprof" in found["module"][1]
    assert found["kallsyms"][0] == "warn" and "kptr_restrict" in found["kallsyms"][1]


@pytest.mark.parametrize(
    ("answer", "grade", "text"),
    [
        (None, "ok", "it answers"),
        ((400, "no profiles received", {}), "ok", "it answers"),
        ((401, "bad token s3cret-token", {}), "FAIL", "HTTP 401 (check the credentials"),
        ((404, "", {}), "FAIL", "HTTP 404 (check the URL"),
        ((503, "", {}), "FAIL", "HTTP 503"),
    ],
)
def test_each_sink_gets_one_empty_request(native, mock, answer, grade, text):
    server = mock(lambda _: answer)
    sink = f"{{type: pyroscope, url: '{server.url}', bearer_token: s3cret-token}}"
    (native.directory / "config.yaml").write_text(f"source: perf\nsinks: [{sink}]\n")
    result = native.run(f"{DOCTOR} -c config.yaml", status=1)
    assert findings(result)["sink"][0] == grade and text in findings(result)["sink"][1]
    assert [request.body for request in server.requests] == [b""]
    assert "s3cret" not in result.out + result.err


def test_bad_config_is_a_finding(native):
    (native.directory / "config.yaml").write_text("frequncy: 9\n")
    grade, text = findings(native.run(f"{DOCTOR} -c config.yaml", status=1))["config"]
    assert grade == "FAIL" and "line 1: unknown key 'frequncy'" in text


@pytest.mark.full
def test_signatures_and_lockdown(native):
    """The harness signs the module with the key that the debug kernel trusts."""
    native.build("app", "named.c")
    with own_guest(native.directory, "debug", parameters="lockdown=integrity") as vm:
        vm.run("mount -t securityfs none /sys/kernel/security")
        found = findings(vm.run(DOCTOR))
        assert "took the module's" in found["signature"][1] and "integrity" in found["lockdown"][1]
        assert_path(vm.record("./app 1000", "--no-lines"), "main", "outer", "hot", least_ms=700)

        swap = """module=$(modinfo -n pyroprof); rmmod pyroprof; strip -g -o /tmp/bare.ko $module
            mount --bind /tmp/bare.ko $module; trap 'umount $module; modprobe pyroprof' EXIT
            modprobe pyroprof || echo "modprobe gave $?" """
        result = vm.run(f"{swap}\n{DOCTOR}", status=1)
        grade, text = findings(result)["signature"]
        assert "modprobe gave 1" in result.out and grade == "FAIL"
        assert re.search(
            "only signed modules, and ours is unsigned.*mokutil.*sign-file", text, re.S
        )

        vm.run("echo confidentiality >/sys/kernel/security/lockdown")
        assert "confidentiality lockdown" in vm.run(f"{vm.recorder()} -- true", status=1).err
        grade, text = findings(vm.run(DOCTOR, status=1))["lockdown"]
        assert grade == "FAIL" and "lockdown=integrity" in text


@pytest.mark.full
def test_debug_kernel_has_no_bpf_and_finds_no_leak(native):
    """KASAN, lockdep and the checks for sleeping report to the log, which every script checks."""
    native.build("app", "named.c")
    bpf = "from ctypes import *; CDLL(None, use_errno=1).syscall(321, 0, 0, 0); print(get_errno())"
    with own_guest(native.directory, "debug") as vm:
        assert vm.run(f"/usr/bin/python3 -c '{bpf}'").out == "38\n"
        assert_path(vm.record("./app 1000", "--no-lines"), "main", "outer", "hot", least_ms=700)
        result = vm.run(f"""mount -t debugfs none /sys/kernel/debug; cd /sys/kernel/debug
            mkdir /sys/fs/cgroup/one; echo $$ >/sys/fs/cgroup/one/cgroup.procs
            pyroprof record --source module --no-lines --cgroup one -- {vm.directory}/app 300 >&2
            rmmod pyroprof; for i in 1 2 3; do sleep 5; echo scan >kmemleak; done; cat kmemleak
            grep -q 'debug_locks: *1' /proc/lockdep_stats""")
        assert result.out == ""
