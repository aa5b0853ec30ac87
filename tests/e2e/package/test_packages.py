# SPDX-License-Identifier: Apache-2.0
"""The debs, the rpms and the offline bundle, installed in guests that are whole Debian systems."""

import re
import subprocess

import pytest
from disk import Disk, releases
from machines import ROOT, VERSION
from manual import section

pytestmark = pytest.mark.full

LATER = f"{VERSION}.1"

# `profiled SOURCE` passes once the service has stored whole stacks of a program that ran after it.
HELPERS = """
    trap 'echo "failed at line $LINENO: $BASH_COMMAND"; journalctl -b -u pyroprof | tail' ERR
    set -E
    profiled() {
        pyroprof status | grep "^Source: *$1"
        name=busy$RANDOM; cp /usr/bin/sha1sum /usr/local/bin/$name
        timeout 4 $name /dev/zero || true
        for i in $(seq 60); do
            pyroprof report --label comm=$name --label source=$1 -o /tmp/x.folded \\
                /var/lib/pyroprof/archive 2>/dev/null && grep -q __libc_start_main /tmp/x.folded &&
                return
            sleep 2
        done
        false
    }
    build_ends() {
        while systemctl --quiet is-active pyroprof-build; do sleep 1; done
    }
    leftovers() {
        find / -xdev -path /srv -prune -o -name '*pyroprof*' -print
        grep pyroprof /proc/modules || true
        pgrep -a pyroprof || true; grep -ls pyroprof /lib/modules/*/modules.* || true
    }
"""


def sh(script, directory):
    done = subprocess.run(["bash", "-ec", script], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


def boot(disk, release, script, **options):
    return disk.boot(release, HELPERS + script, **options)


def build_later_debs(packages, directory):
    """They come from the source tarball, which shows that it is whole."""
    sh(
        f"""tar -xf {packages}/pyroprof-{VERSION}.tar.gz; cd pyroprof-{VERSION}
        sed -i '/^PACKAGE_VERSION/s/{VERSION}/{LATER}/' dkms.conf
        DEB_BUILD_OPTIONS="noopt parallel=$(nproc)" make -s deb""",
        directory,
    )
    return directory.glob("pyroprof-*/build/packages/*.deb")


def test_linters_find_no_errors(packages):
    sh(f"lintian --fail-on error pyroprof_{VERSION}_*.changes pyroprof-module-*.deb", packages)
    assert " 0 errors" in sh(f"rpmlint -r {ROOT}/packaging/rpm/rpmlintrc *.rpm", packages)
    assert {path.suffix for path in packages.iterdir()} >= {".deb", ".dsc", ".rpm"}
    assert list(packages.glob("*.src.rpm"))


@pytest.mark.parametrize(
    ("kind", "lister"), [("deb", "dpkg-deb -c"), ("rpm", "rpm -qlp")], ids=["deb", "rpm"]
)
@pytest.mark.parametrize("name", [f"dkms[_-]{VERSION}[_-]", "module-"], ids=["dkms", "prebuilt"])
def test_module_packages_load_from_a_unit(packages, name, kind, lister):
    files = sh(f"{lister} pyroprof-{name}*.{kind}", packages)
    assert "modules-load.d" not in files
    assert "/multi-user.target.wants/pyroprof-load" in files


def test_debs_through_reboots_upgrades_a_failed_build_and_purge(packages, directory):
    first, later = releases()
    disk = Disk(directory, with_compiler=True)
    disk.put(*packages.glob("pyroprof_*.deb"), *packages.glob("pyroprof-dkms_*.deb"))
    disk.put(*build_later_debs(packages, directory))
    install = "dpkg -i pyroprof_{0}_*.deb pyroprof-dkms_{0}_*.deb"
    shown = boot(
        disk,
        first,
        f"""{install.format(VERSION)}; profiled module; pyroprof doctor
        echo 'labels: {{kept: yes-indeed}}' >>/etc/pyroprof/pyroprof.yaml""",
    )
    assert "Failures: 0. Warnings: 0." in shown

    shown = boot(
        disk,
        first,
        f"""profiled module; dpkg -i kernels/*-{later}_*; dkms status
        dpkg -P linux-headers-{first}""",
    )
    assert re.search(f"pyroprof/{VERSION}, {re.escape(later)}, .*: installed", shown)

    shown = boot(
        disk,
        later,
        f"""profiled module; sha1sum /etc/pyroprof/* /var/lib/pyroprof/spool/*.pb.gz >sums
        {install.format(LATER)}; sha1sum -c --quiet sums; profiled module
        pyroprof report --label kept=yes-indeed --since 1m >/dev/null; pyroprof doctor
        pyroprof status | grep '^pyroprof {LATER},'; test ! -e /var/lib/dkms/pyroprof/{VERSION}
        echo '#error broken' >>/usr/src/pyroprof-{LATER}/kmod/main.c
        dpkg -i kernels/*-{first}_*; dpkg --audit""",
    )
    assert f"program {LATER}, loaded module {LATER}\n" in shown
    assert f"the module was not built for {first}" in shown

    shown = boot(
        disk,
        first,
        """profiled perf; build_ends; journalctl -b -u pyroprof; systemctl is-system-running
        pyroprof doctor || echo "doctor gave $?"
        dpkg -P pyroprof pyroprof-dkms; echo "left: [$(leftovers)]" """,
    )
    assert "falling back to the perf source" in shown and "doctor gave 1" in shown
    assert "its last build failed: see /var/lib/dkms" in shown
    assert "left: []" in shown


def test_rpms_install_run_and_erase(packages, directory):
    """rpm's database knows nothing of what dpkg installed, so dependencies are not checked."""
    disk = Disk(directory, with_compiler=True)
    disk.put(*packages.glob("*.rpm"))
    shown = boot(
        disk,
        releases()[0],
        f"""rpm -i --nodeps pyroprof-{VERSION}-*.$(uname -m).rpm pyroprof-dkms-*.rpm
        profiled module; pyroprof doctor; rpm -V --nodeps pyroprof pyroprof-dkms
        rpm -e pyroprof-dkms; test ! -e /dev/pyroprof; pyroprof status | grep '^Source: *perf'
        rpm -i --nodeps pyroprof-module-*.rpm; pyroprof status | grep '^Source: *module'
        rpm -e $(rpm -qa 'pyroprof*'); echo "left: [$(leftovers)]" """,
    )
    assert "it installed the module for" in shown
    assert "left: [/var/lib/pyroprof]" in shown


HEADERS_SPEC = """Name: kernel9.9-devel
Version: 1
Release: 1
Summary: Headers under a name that no list has
License: GPL-2.0-only
BuildArch: noarch
%description
%install
mkdir -p %{buildroot}/lib/modules/%{kernel}
ln -s /usr/src/linux-headers-%{kernel} %{buildroot}/lib/modules/%{kernel}/build
%files
/lib/modules/%{kernel}/build
"""


def test_module_is_built_for_a_package_of_any_name_or_else_at_boot(packages, directory):
    release = releases()[0]
    (directory / "headers.spec").write_text(HEADERS_SPEC)
    sh(f'rpmbuild --quiet -D "_topdir $PWD" -D "kernel {release}" -bb headers.spec', directory)
    disk = Disk(directory, with_compiler=True)
    disk.put(*packages.glob("*.rpm"), *directory.glob("RPMS/*/*.rpm"))
    boot(
        disk,
        release,
        f"""rm /lib/modules/{release}/build
        rpm -i --nodeps pyroprof-{VERSION}-*.$(uname -m).rpm pyroprof-dkms-*.rpm
        pyroprof status | grep '^Source: *perf'
        rpm -i --nodeps kernel9.9-devel-*.rpm; test -c /dev/pyroprof
        dkms remove pyroprof/{VERSION} -k {release}""",
    )
    # The script starts once the boot has finished, which is long before an emulated build has.
    shown = boot(
        disk,
        release,
        """systemctl is-active pyroprof-build; pyroprof status | grep '^Source: *perf'
        build_ends; profiled module; pyroprof doctor""",
    )
    assert "Failures: 0. Warnings: 0." in shown


def test_initramfs_does_not_get_past_a_blacklist_or_an_upgrade(packages, directory):
    """old.img is what dracut made of an earlier release: its module, and its modules-load.d."""
    release, other = releases()
    module = f"/lib/modules/{release}/updates/pyroprof.ko"
    old_version = re.sub(r"\d", "0", VERSION)
    (deb,) = packages.glob("pyroprof-module-*.deb")
    sh(
        f"""dpkg-deb -x {deb} unpacked
        {ROOT}/packaging/deb/prebuilt unpacked{module} {other} {VERSION} 'A <a@example.org>' .""",
        directory,
    )
    disk = Disk(directory, with_compiler=False)
    disk.put(deb, *directory.glob("*.deb"))
    blacklist = "/etc/modprobe.d/pyroprof.conf"
    boot(
        disk,
        release,
        f"""initramfs() {{ dracut --quiet --no-compress --nostrip --no-hostonly $1; }}
        dpkg -i {deb.name}; initramfs new.img
        sed -i 's/{re.escape(VERSION)}/{old_version}/g' {module}
        echo pyroprof >/usr/lib/modules-load.d/old.conf; initramfs old.img
        rm /usr/lib/modules-load.d/old.conf; dpkg -i *.deb; echo blacklist pyroprof >{blacklist}""",
    )

    def boot_from(image, then=""):
        script = f"""systemctl is-system-running; journalctl -b >log
            version=$(cat /sys/module/pyroprof/version || echo none)
            echo "loaded: $version, tainted: $(($(cat /proc/sys/kernel/tainted) >> 12 & 1))"
            echo "from the initramfs: $(grep -c "Inserted module 'pyroprof'" log || true)"
            echo "cycles: $(grep -c 'ordering cycle' log || true)"; {then}"""
        shown = boot(disk, release, script, initramfs=f"/srv/{image}")
        assert "cycles: 0" in shown
        return shown

    assert "loaded: none, tainted: 0\nfrom the initramfs: 0" in boot_from("new.img")
    shown = boot_from("old.img", then=f"rm {blacklist}")
    assert "loaded: none, tainted: 1\nfrom the initramfs: 1" in shown
    shown = boot_from(
        "old.img",
        then=f"""unit=pyroprof-load-{release}.service
        loaded=$(systemctl show -P InactiveEnterTimestampMonotonic $unit)
        services=$(systemctl show -P ActiveEnterTimestampMonotonic sysinit.target)
        ((0 < loaded && loaded <= services))""",
    )
    assert f"loaded: {VERSION}, tainted: 1\nfrom the initramfs: 1" in shown


def test_bundle_and_prebuilt_module_need_no_compiler(packages, directory):
    release = releases()[0]
    disk = Disk(directory, with_compiler=False)
    disk.put(*packages.glob("*-offline-*"), *packages.glob("pyroprof-module-*.deb"))
    shown = boot(
        disk,
        release,
        """echo "has: [$(type -p cc gcc make dkms || true; ls /sys/class/net)]"
        test ! -e /usr/lib/x86_64-linux-gnu/libdw.so.1
        tar -xf *-offline-*; cp -R pyroprof damaged; echo >>damaged/lib/bundled/libdw.so.1
        damaged/install || echo "refused with $?"
        pyroprof/install; profiled module; pyroprof doctor
        echo pyroprof >/etc/modules-load.d/pyroprof.conf; /opt/pyroprof/install
        test ! -e /etc/modules-load.d/pyroprof.conf""",
    )
    assert "has: [lo]" in shown and re.search("bundle is damaged.*\nrefused with 1", shown)
    shown = boot(
        disk,
        release,
        """profiled module; /opt/pyroprof/install --remove
        dpkg -i pyroprof-module-*.deb; test -c /dev/pyroprof; dpkg -P pyroprof-module-$(uname -r)
        echo "left: [$(leftovers | sort | xargs)]" """,
    )
    assert "left: [/etc/pyroprof /etc/pyroprof/pyroprof.yaml /var/lib/pyroprof]" in shown


def commands_in(page, *headings):
    """A page's commands, except synopses and those that need a server. Durations are shortened."""
    text = "".join(section(f"reference/{page}", heading) for heading in headings)
    found = re.findall(
        r"(?m)^    ((?:sudo|pyroprof|systemctl|journalctl|rmmod|until|echo) .*)", text
    )
    script = "\n".join(line for line in found if not re.search(r"OPTION|pyroprof upload", line))
    assert script
    script = re.sub(r"(?m)^pyroprof daemon (?!.*--check)", r"for_a_while \g<0>", script)
    return re.sub(r"-d \d+[sm]", "-d 3s", script).replace("1234", "$nginx") + "\n"


@pytest.mark.manual
def test_commands_work_as_the_manual_gives_them(packages, directory):
    """These are the reference pages' commands. tests/e2e/guides runs those of the guides."""
    release = releases()[0]
    disk = Disk(directory, with_compiler=True)
    disk.put(*packages.glob(f"pyroprof_{VERSION}_*.deb"), *packages.glob("pyroprof-module-*.deb"))
    with_service = (
        commands_in("operations", "Troubleshooting")
        + commands_in("daemon", "Sinks")
        + commands_in("commands", "`pyroprof report`", "`pyroprof record`")
    )
    stop = commands_in("operations", "Stop and unload")
    types = commands_in("profile-types", "Profile types")
    own_daemons = commands_in("daemon", "The daemon", "Pull endpoint")
    switch = commands_in("operations", "Switch to the perf source", "Keep the module from loading")
    shown = boot(
        disk,
        release,
        f"""sudo() {{ "$@"; }}; export SYSTEMD_PAGER=
        for_a_while() {{ timeout --preserve-status 15 "$@"; }}
        dpkg -i *.deb; systemd-run -u nginx -p CPUQuota=20% md5sum /dev/zero
        nginx=$(systemctl show -P MainPID nginx); profiled module
        for copy in before after; do cp -r /var/lib/pyroprof/archive $copy; done
        echo 'all: ; head -c 9M /dev/zero | md5sum' >Makefile
        printf '#!/bin/sh\\nsleep 9; seq 99999 | sort >/dev/null' >server; chmod +x server
        cp /etc/pyroprof/pyroprof.yaml .
        {with_service}{stop} modprobe pyroprof
        (while sleep 0.1; do xz -T2 -0 </usr/bin/perl >/dev/null; done) & locker=$!
        {types} kill $locker
        {own_daemons}
        ls -s *.html *.pb.gz
        systemctl start pyroprof; echo 'source: perf' >>/etc/pyroprof/pyroprof.yaml
        {switch} profiled perf; sed -i '$d' /etc/pyroprof/pyroprof.yaml""",
    )
    for name in "nginx.html", "change.html", "make.html", "waits.html", "leaks.html", "app.pb.gz":
        assert re.search(rf"[1-9]\d* +{name}", shown)
    boot(disk, release, "test ! -e /dev/pyroprof; profiled perf")
