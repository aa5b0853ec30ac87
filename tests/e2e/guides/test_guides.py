# SPDX-License-Identifier: Apache-2.0
"""Each guide's commands, read from its page and run as written.

Guide.run() checks the output that a page shows. The tests here check what its prose concludes.
"""

import re
from contextlib import closing, contextmanager

import pytest
from daemons import IN_GUEST
from images import BACKGROUND
from kernel import debian_kernel
from machines import ROOT, Guest, Shell
from manual import Guide
from reports import assert_burst_is_named, rows_of
from servers import wait_for

pytestmark = pytest.mark.manual

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "B": 1, "KiB": 2**10, "MiB": 2**20}

# With this, commands that use the daemon's default directory stay in the test's own.
OWN_STATE = "export STATE_DIRECTORY=$PWD/pyroprof"
# The shared directory is slow to map a program from.
SERVICE = """cp checkout /tmp; /tmp/checkout {} & service=$!
    until [ "$(pidof checkout)" = $service ]; do sleep 0.1; done"""
BUSY = "--bench 1000000000"


def build_checkout(shell, name="checkout", release=1):
    shell.build(name, ROOT / "docs/guides/checkout.c", f"-g -pthread -DRELEASE={release}")


def total(table):
    """In seconds or bytes."""
    number, unit = re.search(r"Total \w+: ([\d.]+) (\w+)", table).groups()
    return float(number) * UNITS[unit]


def share(table, function):
    """The TOTAL% column, or 0 for a function with no row."""
    for row in rows_of(table):
        if row["FUNCTION"] == function:
            return [float(cell[:-1]) for cell in row["numbers"] if cell.endswith("%")][1]
    return 0


def hottest(table):
    return rows_of(table)[0]["FUNCTION"]


@pytest.mark.full
def test_cpu_guide_finds_the_service_and_its_function(vm):
    guide = Guide("cpu")
    build_checkout(vm)
    sections = "Record the host", "Find the service", "Find the function"
    _, services, _, functions = guide.run(vm, *sections, before=SERVICE.format(BUSY))
    ranked = re.findall(r"(?m)^ *[\d.]+% +([\d.]+) s  (\S+)", services)
    seconds, busiest = next(row for row in ranked if row[1] != "pyroprof")
    assert busiest == "checkout" and 20 < total(functions) < 61
    assert float(seconds) == total(functions)
    assert hottest(functions) == "price_cart"
    assert "price_cart" in (vm.directory / "host.html").read_text()

    daemon = f"""{IN_GUEST} {SERVICE.format(BUSY)}
        state_in_memory; ln -s state pyroprof; {OWN_STATE}; start --interval 3s"""
    (history,) = guide.run(vm, "Look back in time", before=daemon)
    assert hottest(history) == "price_cart"
    assert not guide.not_run


@pytest.mark.full
def test_incident_guide_names_a_burst_with_no_other_option(vm):
    """The daemon's start is dropped from the history: the test's own polling is a spike there."""
    guide = Guide("incident")
    vm.build("services", "services.c")
    incident = f"""{IN_GUEST} state_in_memory; ln -s state pyroprof; {OWN_STATE}
        export TZ=UTC LC_ALL=C.UTF-8 COLUMNS=90 XDG_CACHE_HOME=/tmp/cache
        cp services /tmp; /tmp/services 600 >printed & services=$!
        await grep -q ready printed; start --interval 3s; sleep 3; early=$(ls state/*/*.pb.gz)
        sleep 9; kill -USR1 $services; sleep 8; stop; kill $services; rm $early
        start=$(awk '/^burst/ {{ print $2 }}' printed); end=$((start + 2))"""
    sections = "Find the spike", "See what it was doing", "Find the process"
    timeline, table, _ = guide.run(vm, *sections, before=incident)
    assert_burst_is_named(timeline, (vm.directory / "printed").read_text())
    assert "parse_invoice" in table.split("FUNCTION")[1].splitlines()[1]
    assert not guide.not_run


@pytest.mark.core
def test_slow_service_guide_finds_the_lock_and_its_holder(vm):
    guide = Guide("slow-service")
    build_checkout(vm)
    sections = "Is it running, blocked or waiting for a CPU?", "What is it waiting for?"
    _, totals, waits, _ = guide.run(vm, *sections, before=SERVICE.format(""))
    block = total(waits)
    assert total(totals) == pytest.approx(4 * 3, rel=0.1)
    assert block > 3 * (total(totals) - block) and 9 < block < 13
    lock, poll = rows_of(waits)[:2]
    assert (lock["CAUSE"], lock["FUNCTION"]) == ("lock", "charge_card")
    assert (poll["CAUSE"], poll["FUNCTION"]) == ("poll", "call_gateway")
    assert float(lock["numbers"][0][:-1]) == pytest.approx(75, abs=10)
    assert share(waits, "charge_card") > 95
    report = "pyroprof report --label cause={} checkout.block.pb.gz"
    locks, polls = (vm.run(report.format(cause)).out for cause in ("lock", "poll"))
    assert share(locks, "charge_card") > 95 and not share(locks, "call_gateway")
    assert share(polls, "call_gateway") > 95
    assert "call_gateway" in (vm.directory / "block.html").read_text()
    assert not guide.not_run


@pytest.mark.core
def test_leak_guide_tells_the_leak_from_the_churn(vm):
    guide = Guide("leak")
    build_checkout(vm)
    sections = "Record its allocations", "See what was never freed", "Tell a leak from churn"
    _, in_use, _, allocated = guide.run(vm, *sections, before=SERVICE.format(""))
    assert hottest(in_use) == "remember_session" and share(in_use, "remember_session") > 60
    assert share(allocated, "render_receipt") > 5 * share(allocated, "remember_session") > 0
    assert "remember_session" in (vm.directory / "heap.html").read_text()
    assert not guide.not_run


def test_regression_guide_finds_the_slower_function(native):
    guide = Guide("regression")
    for release in 1, 2:
        (native.directory / f"v{release}").mkdir()
        build_checkout(native, f"v{release}/checkout", release)
    _, _, change, _ = guide.run(native, "Before the release: compare two runs")
    first = rows_of(change)[0]
    assert first["FUNCTION"] == "parse_request"
    assert first["numbers"][0][0] == "+" and "*" in first["numbers"]
    assert "parse_request" in (native.directory / "change.html").read_text()
    (gate,) = guide.run(native, "In CI: fail the build")
    assert "exit status 3" in gate

    deployment = f"""{OWN_STATE}; touch log
        {{ until grep -q 'sampling at' log; do sleep 0.05; done
            v1/checkout --bench 4000; date +%s%3N >deployed; v2/checkout --bench 4000; }} &
        pyroprof daemon --source perf -p $! -F 999 --interval 100ms 2>log; deployed=$(<deployed)"""
    (change,) = guide.run(native, "After the release: compare two periods", before=deployment)
    signs = {row["FUNCTION"]: row["numbers"][0][0] for row in rows_of(change)[:2]}
    assert signs == {"parse_request": "+", "price_cart": "-"}
    assert not guide.not_run


def check_workstation(outputs):
    _, stripped, _, named, _ = outputs
    assert hottest(stripped).startswith("checkout+0x") and "price_cart" not in stripped
    assert hottest(named) == "price_cart" and total(named) == total(stripped)
    return total(named)


def test_air_gapped_guide_names_and_uploads_carried_profiles(native, mock):
    """Only the workstation's part. The next test runs the whole guide."""
    server = mock()
    build_checkout(native)
    carried = f"""{OWN_STATE}; mkdir debug host; cp checkout debug; strip checkout
        ./checkout {BUSY} & service=$!; trap 'kill $service' EXIT
        pyroprof daemon --source perf -p $service -F 499 --interval 1s --dir host/archive &
        until ls host/archive/*.pb.gz; do kill -0 $!; sleep 0.1; done; kill $!; wait $!
        tar -C host -cf profiles.tar archive"""
    outputs = Guide("air-gapped").run(
        native, "On the workstation", before=carried, replace=("http://localhost:4040", server.url)
    )
    assert server.total_ns() / 1e9 == pytest.approx(check_workstation(outputs), abs=0.01)


# Turns the guest into a host that has never seen pyroprof, with systemd in a PID namespace. The
# guest's root is an overlay whose changes stay in its memory. Only checkout.service is started.
FRESH_HOST = f"""{BACKGROUND}
    rmmod pyroprof; mount -o remount,rw /; mount --make-rshared /
    rm /lib/modules/$(uname -r)/{{extra/pyroprof.ko,kernel}}
    [ ! -e /usr/sbin/policy-rc.d ] || mount --bind /bin/true /usr/sbin/policy-rc.d
    for path in /lib/systemd/system/sysinit.target.wants /etc/systemd/system /var/lib/apt/lists
    do mount -t tmpfs none $path; done
    rm -f /var/lib/man-db/auto-update  # indexing man pages takes minutes under emulation
    cp checkout /usr/local/bin; echo web1 >/etc/hostname
    printf '[Service]\\nExecStart=/usr/local/bin/checkout {BUSY}\\n' \\
        >/etc/systemd/system/checkout.service
    container=test background systemd unshare --pid --fork --mount-proc \\
        /lib/systemd/systemd --unit checkout.service --log-target console
    await pidof checkout
    background proxy systemd-socket-activate -l 127.0.0.1:4040 \\
        /lib/systemd/systemd-socket-proxyd {Guest.HOST}:$server_port
    await grep -q Listening proxy.log
"""


@contextmanager
def fresh_host(directory, server):
    """Yields a shell on that host, which reaches the mock `server` at localhost:4040."""
    with closing(Guest("6.1", directory, more_out=[server.port])) as guest:
        Shell(guest.execute, directory, "module").run(
            f"server_port={server.port}\n{FRESH_HOST}", timeout=600
        )

        def execute(script, directory, timeout):
            # The installed pyroprof must be found, and not the one in the build directory.
            script = script.replace("\n", "\nPATH=/usr/local/bin:/usr/bin:/usr/sbin\n", 1)
            (directory / "script").write_text(f"cd '{directory}'\n{script}")
            enter = f"nsenter -t $(pgrep -ox systemd) -p -m bash -e '{directory}/script'"
            return guest.execute(enter, directory, timeout)

        yield Shell(execute, directory, "module")


def unpack_source(native):
    """Returns a script that sets up a build of it. Leaving out optimization saves time."""
    native.run(f"""make -s -C {ROOT} BUILD=$PWD/dist dist
        tar --strip-components 1 -xf dist/packages/*.tar.gz""")
    return f"""export KDIR={debian_kernel("6.1").build_tree} CFLAGS=-O0 MAKEFLAGS=-j$(nproc)
        export DEB_BUILD_OPTIONS="noopt parallel=$(nproc)"; headers=$KDIR"""


def checkout_seconds(server, function=None):
    """The CPU time that the server has accepted for the service, or under one of its functions."""
    requests = [one for one in server.accepted if one.body]  # doctor sends an empty one
    profiles = [one.profile for one in requests if one.labels["service_name"] == "checkout"]
    samples = [sample for profile in profiles for sample in profile.samples]
    return sum(one.ns for one in samples if not function or function in one.names) / 1e9


@pytest.mark.full
def test_air_gapped_guide_from_the_bundle_to_the_server(native, mock):
    guide, server = Guide("air-gapped"), mock()
    build_checkout(native)
    guide.run(native, "On the build machine", before=unpack_source(native))
    native.run("cp build/packages/*-offline-* .")
    with fresh_host(native.directory, server) as host:
        guide.run(host, "Install on the host")
        assert re.search("Source: *module", host.run("pyroprof status").out)
        stored = (
            f"{BACKGROUND} await pyroprof report --label comm=checkout /var/lib/pyroprof/archive"
        )
        guide.run(host, "Collect the profiles", before=stored)
        seconds = check_workstation(guide.run(host, "On the workstation"))
    assert checkout_seconds(server) == pytest.approx(seconds, abs=0.01)
    assert checkout_seconds(server, "price_cart") > seconds / 2
    assert not guide.not_run


@pytest.mark.full
def test_grafana_guide_from_the_source_to_the_server(native, mock):
    """The steps in Grafana's browser interface are not run."""
    guide, server = Guide("grafana"), mock()
    build_checkout(native)
    guide.run(native, "Build the packages", before=unpack_source(native))
    with fresh_host(native.directory, server) as host:
        guide.run(host, "Install")
        guide.run(host, "Send the profiles to Pyroscope")
        wait_for(lambda: checkout_seconds(server) > 5, 120)
        status, targets = guide.run(host, "Check that they arrive")
    assert re.search("Source: *module", status) and "checkout.service" in targets
    assert checkout_seconds(server, "price_cart") > checkout_seconds(server) / 2
    assert not guide.not_run
