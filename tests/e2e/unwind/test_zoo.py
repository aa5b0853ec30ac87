# SPDX-License-Identifier: Apache-2.0
"""Programs that others wrote and built, under load, with the module and its default settings."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peers
import pprof
import pytest
import zoo
from jit import note_wholeness
from languages import from_conda, record_service
from machines import Guest
from peers import assert_agree
from stacks import count, has_user_stack, is_whole, ms, scripted, under, user_frames

pytestmark = [pytest.mark.full, pytest.mark.x86]

SECONDS = 10
PEER_SECONDS = 40  # most peers take 100 samples a second
UNNAMED = re.compile(r"\+0x[0-9a-f]+$|^\[")


@pytest.fixture
def site(vm, guest):
    return zoo.Site(vm, Guest.ADDRESS, guest.port_in)


def reaches_root(sample):
    """Python's frames must be there too. A Ruby thread's root is the block that it was given."""
    mappings = [frame.mapping for frame in sample.frames]
    if "_PyEval_EvalFrameDefault" in sample.names and "[python]" not in mappings:
        return False
    if "[unknown]" in [frame.name for frame in scripted(sample)]:
        return False
    if "[erlang]" in mappings or "beam.smp" in " ".join(mappings):
        return sample.names[0] != "[truncated]"
    if "execute_ex" in sample.names and "[php]" not in mappings:
        return False
    if "libruby" in mappings[0] and "[ruby]" in mappings:
        first = sample.names[mappings.index("[ruby]")]
        return bool(re.fullmatch(r"block in Puma::\S+#(spawn_thread|run|start!)", first))
    return is_whole(sample)


def check(profile, record_property, stacks=None):
    """`stacks` holds ours and another profiler's. Every figure is recorded before any check."""
    samples = list(filter(has_user_stack, profile.samples))
    whole = count(filter(reaches_root, samples)) / count(samples)
    named = [one for one in samples if not UNNAMED.search(user_frames(one)[-1].name)]
    record_property("whole", f"{whole:.2%} of {count(samples)}")
    record_property("named", f"{ms(named) / ms(samples):.1%}")
    if stacks:
        ours, theirs = map(peers.shares, stacks)
        taken = sum(weight for _, weight in stacks[1])
        gaps = sorted(((abs(ours[n] - theirs[n]), n) for n in ours | theirs), reverse=True)
        top = {name for table in (ours, theirs) for name, _ in table.most_common(10)}
        top_gaps = [(gap, name) for gap, name in gaps if name in top]
        record_property("peer's samples", taken)
        for title, (_, name) in ("gap in the top ten", top_gaps[0]), ("gap in all", gaps[0]):
            record_property(title, f"{name} {ours[name]:.1%} against {theirs[name]:.1%}")
        assert taken > 1000 and top_gaps[0][0] <= 0.03, top_gaps
    assert count(samples) > 2000 and whole >= 0.99, profile.result.err


def record(vm, pid, seconds=SECONDS, options=""):
    return vm.record(f"sleep {seconds}", f"-p {pid} {options}")


def record_beside_py_spy(vm, pid, python):
    """Returns the profile, and the stacks to compare. `timeout` ends py-spy, whose own
    --duration counts samples and not time.
    """
    spy = f"{from_conda('py-spy', '0.4')} record --rate 100 --format raw -o spy.txt --pid {python}"
    profile = vm.record(f"timeout --preserve-status -s INT {PEER_SECONDS} {spy}", f"-p {pid}")
    return profile, peers.beside_py_spy(vm.directory / "spy.txt", profile)


@pytest.mark.parametrize("name", ["postgresql", "mariadb", "redis", "nginx"])
def test_server(site, name, record_property):
    with zoo.serving(site, getattr(zoo, name)()) as pid:
        profile = record(site.shell, pid)
    check(profile, record_property)
    if name == "redis":
        in_script = [one for one in under(profile, "lua_pcall") if "scriptCall" in one.names]
        assert {(scripted(one)[-1].name, scripted(one)[0].file) for one in in_script} == {
            ("call", "user_script")
        }


def test_meilisearch(site, directory, record_property):
    """Reading the 119 MB executable takes seconds, so a high rate would defer too many samples."""
    with zoo.serving(site, zoo.meilisearch(directory)) as pid:
        profile = record(site.shell, pid, 2 * SECONDS, "-F 99")
    check(profile, record_property)


def test_etcd(site, record_property):
    with zoo.serving(site, zoo.etcd()) as pid, ThreadPoolExecutor() as pool:
        own = pool.submit(site.get, f"/debug/pprof/profile?seconds={PEER_SECONDS}")
        profile = record(site.shell, pid, PEER_SECONDS)
        (site.shell.directory / "own.pb.gz").write_bytes(own.result())
    check(profile, record_property, peers.beside_go(pprof.parse(own.result()), profile))


def test_ffmpeg(site, record_property):
    with zoo.serving(site, zoo.ffmpeg()) as pid:
        profile = record(site.shell, pid)
    check(profile, record_property)


def test_numpy(site, record_property):
    with zoo.serving(site, zoo.numpy()) as pid:
        profile, stacks = record_beside_py_spy(site.shell, pid, pid)
    assert any("libopenblas" in frame.mapping for one in profile.samples for frame in one.frames)
    check(profile, record_property, stacks)


@pytest.mark.parametrize("name", ["gunicorn", "uwsgi"])
def test_flask(site, name, record_property):
    with zoo.serving(site, getattr(zoo, name)()) as pid:
        profile, stacks = record_beside_py_spy(site.shell, pid, f"$(pgrep -P {pid})")
    check(profile, record_property, stacks)


def test_puma(site, directory, record_property):
    with zoo.serving(site, zoo.puma()) as pid:
        site.get("/stackprof/start")
        profile = record(site.shell, pid, 2 * SECONDS)
        (directory / "own.json").write_bytes(own := site.get("/stackprof/stop"))
    check(profile, record_property, peers.beside_stackprof(json.loads(own), profile))


def test_tomcat(site, vm, record_property):
    """Only worker threads are compared, since JFR also counts their time waiting for a CPU."""
    with zoo.serving(site, zoo.tomcat(peers.jfr_flags(vm, period_ms=4))) as pid:
        profile = record(
            site.shell, pid, 3 * PEER_SECONDS, "-F 199"
        )  # JFR gets 30 samples a second
    stacks = peers.beside_jfr(vm, Path("/usr/bin/java").resolve(), profile)
    worker = "org.apache.tomcat.util.threads.TaskThread$WrappingRunnable.run"
    record_property("in workers", [f"{peers.shares(side)[worker]:.1%}" for side in stacks])
    check(profile, record_property, [[one for one in side if worker in one[0]] for side in stacks])


def test_typescript(vm, directory, record_property):
    """The compiler checks its own declarations."""
    library = from_conda("tsc", "5.9").parents[1] / "lib/node_modules/typescript/lib"
    arguments = f"--noEmit --strict --lib esnext,dom {library}/typescript.d.ts"
    own = "--cpu-prof --cpu-prof-interval 10000 --cpu-prof-name out.json"
    wait = 'fs.writeSync(1, "ready\\n"); fs.readSync(0, Buffer.alloc(1))'
    node = f"""{from_conda("node", "24")} {own} -e '{wait}; require("{library}/tsc.js")'"""
    profile = record_service(vm, f"{node} tsc {arguments}", "-F 199")
    stacks = peers.beside_cpu_prof(directory / "out.json", profile, "tsc.js")
    check(profile, record_property, stacks)
    note_wholeness(profile, record_property)
    assert_agree(*stacks, record_property)


@pytest.mark.parametrize("server", ["fpm", "fpm-jit", "apache"])
def test_mediawiki(site, vm, server, record_property):
    """Only the main function is compared, since Excimer misses a request's start and its end."""
    start = zoo.apache_php() if server == "apache" else zoo.fpm(jit=server == "fpm-jit")
    log = "/tmp/zoo-data/excimer"
    with zoo.serving(site, zoo.mediawiki(start)) as pid:
        profile = vm.record(
            f"sh -c 'install -m 666 /dev/null {log}; sleep {PEER_SECONDS}'", f"-p {pid} -F 199"
        )
        own = vm.run(f"mv {log} excimer; cat excimer").out
    # Excimer's timer starts a thread each time that it fires.
    profile.samples = [
        one for one in profile.samples if one.labels.get("tid") == one.labels.get("pid")
    ]
    stacks = peers.beside_excimer(own, profile)
    check(
        profile,
        record_property,
        [[one for one in side if "wfIndexMain" in one[0]] for side in stacks],
    )


def test_php_has_no_wrong_name_while_opcache_is_reset(site, record_property):
    with zoo.serving(site, zoo.resetting_php()) as pid:
        profile = record(site.shell, pid)
        resets = int(site.get("/index.php"))
    record_property("resets", resets)
    assert resets > 20
    for kind in "aaaa", "bbbb":
        callers = [scripted(one)[1] for one in under(profile, f"spin_{kind}")]
        assert {(frame.name, Path(frame.file).name) for frame in callers} == {
            (f"in_{kind}", f"{kind}.php")
        }


def test_perltidy(vm, record_property):
    """It formats its own tokenizer."""
    tidy = "/usr/bin/perltidy -npro -o tidied /usr/share/perl5/Perl/Tidy/Tokenizer.pm"
    own = "env NYTPROF=stmts=0:slowops=0:calls=1:file=/run/nytprof.out perl -d:NYTProf"
    profile = vm.record(f"{own} {tidy}", "-F 199", timeout=900)
    vm.run("mv /run/nytprof.out .")
    check(
        profile, record_property, peers.beside_nytprof(vm.here("nytprofcalls nytprof.out"), profile)
    )


def test_nginx_with_lua(site, record_property):
    with zoo.serving(site, zoo.nginx_lua()) as pid:
        site.get("/profile/start")
        profile = record(site.shell, pid, PEER_SECONDS)
        own = json.loads(site.get("/profile/stop"))
    check(profile, record_property, peers.beside_luajit(own, profile))


def test_rabbitmq(site, record_property):
    with zoo.serving(site, zoo.rabbitmq()) as pid:
        profile = record(site.shell, pid, 2 * SECONDS, "-F 199")
    check(profile, record_property)
    assert under(profile, "rabbit_channel:handle_cast/2")
