# SPDX-License-Identifier: Apache-2.0
"""Programs that embed Python: each thread has its own frames, and never another's."""

import pytest
from languages import PYTHON, PYTHONS, from_conda, record_service
from machines import WORKLOADS
from stacks import EVALUATORS, count, in_order, is_whole, most, scripted, under

DEPTHS = {"left": 2, "right": 40, "borrower": 2, "tenant": 40, "neighbour": 2, "nested": 2}
LENDER = """
import ctypes, os, sys
def outer():
    ctypes.PyDLL("./lend.so").lend()
print("ready"); sys.stdout.flush(); sys.stdin.readline()
outer(); os._exit(0)
"""


def functions(sample):
    return [frame.name for frame in scripted(sample)]


@pytest.mark.x86
@pytest.mark.parametrize(
    "version", ["debian", *(pytest.param(one, marks=pytest.mark.full) for one in PYTHONS)]
)
def test_state_shows_on_the_thread_that_runs_it(vm, version):
    python = PYTHON if version == "debian" else from_conda("python", version)
    headers = f"$({python} -c 'import sysconfig; print(sysconfig.get_path(\"include\"))')"
    vm.build("lend.so", "lend.c", f"-shared -fPIC -pthread -I{headers}")
    (vm.directory / "lender.py").write_text(LENDER)
    profile = record_service(vm, f"{python} lender.py", "--no-lines")
    for name, depth in DEPTHS.items():
        samples = under(profile, f"on_{name}")
        path = ["<module>", "outer"] * (name == "nested") + ["<module>", name]
        path += ["descend"] * (depth + 1)
        working = [one for one in samples if "descend" in one.names]
        assert count(working) > 30, name
        assert most(working, lambda one, path=path: functions(one) == path, 0.95), name
        assert most(samples, lambda one: not EVALUATORS & set(one.names), 0.95), name
        assert all(DEPTHS.keys() & functions(one) <= {name} for one in samples), name
    lending = under(profile, "on_lender")
    assert count(lending) > 50 and not any(map(scripted, lending))


APACHE = """
ServerName localhost
Listen 127.0.0.1:8080
PidFile /run/apache.pid
ErrorLog /run/apache.log
User nobody
Group nogroup
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule wsgi_module /usr/lib/apache2/modules/mod_wsgi.so
WSGISocketPrefix /run/wsgi
WSGIDaemonProcess tenants threads=2
WSGIProcessGroup tenants
WSGIScriptAlias /first /run/tenants.py
WSGIScriptAlias /second /run/tenants.py
"""
SERVERS = {
    "uwsgi": """uwsgi --plugin python3 --master --threads 2 --http-socket 127.0.0.1:8080
        --mount /first=/run/tenants.py --mount /second=/run/tenants.py --manage-script-name
        --die-on-term --skip-atexit-teardown""",
    "mod_wsgi": "setsid apache2 -f $PWD/apache.conf -DFOREGROUND",
}


def serve(vm, server, requests):
    """`get` takes a path. The server's first answers show that it has loaded the applications."""
    (vm.directory / "get").write_text('curl -sf --noproxy "*" "127.0.0.1:8080/$1"')
    vm.run(f"""cp {WORKLOADS}/tenants.py /run; {" ".join(server.split())} >log 2>&1 & server=$!
        trap 'kill $server; wait $server || true' EXIT
        until sh get first && sh get second; do kill -0 $server; sleep 0.5; done
        {vm.recorder("--no-lines -p $server")} -- sh -c '{requests}'""")
    return vm.load()


@pytest.mark.x86
@pytest.mark.parametrize("server", ["uwsgi", pytest.param("mod_wsgi", marks=pytest.mark.full)])
def test_each_thread_of_a_second_application_has_its_frames(vm, server):
    """The second application has a sub-interpreter, whose states uWSGI makes on one thread."""
    (vm.directory / "apache.conf").write_text(APACHE)
    profile = serve(vm, SERVERS[server], "sh get second?left & sh get second?right; wait")
    for name, other in ("left", "right"), ("right", "left"):
        samples = [one for one in profile.samples if one.labels.get("thread_name") == name]
        assert count(samples) > 50
        assert most(samples, lambda one, name=name: functions(one)[:2] == ["application", name])
        assert most(samples, is_whole, 0.99)
        assert not any(other in one.names for one in samples)


@pytest.mark.full
def test_each_request_of_a_gevent_worker_has_its_frames(vm):
    server = "gunicorn -k gevent -b 127.0.0.1:8080 --pythonpath /run tenants"
    profile = serve(vm, server, "sh get ?left & sh get ?right; wait")
    for name in "left", "right":
        samples = [one for one in profile.samples if one.labels.get("thread_name") == name]
        assert count(samples) > 50
        assert most(samples, lambda one, name=name: in_order(functions(one), name, "work"))
        assert most(samples, lambda one: not EVALUATORS & set(one.names), 0.98)
