# SPDX-License-Identifier: Apache-2.0
"""The config as people write it, judged by the requests that it leads to."""

import codecs
import re
import time

import pytest
from daemons import make_profile, upload
from machines import ROOT

CONFIG = """# Ship to one server.
labels:
  env: prod

sinks:
  - type: pyroscope
    url: {url}/base
    tenant: team-a
    bearer_token_file: token
    labels:
      zone: "eu 1"
      note: >-
        two
        lines
    headers:
      X-API-KEY: key-1
"""

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "trailing-blanks": lambda text: text.replace("\n", " \t \n").encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


def send(native, config, before=""):
    make_profile(native.directory / "a.pb.gz")
    (native.directory / "config.yaml").write_bytes(config)
    return upload(native, "-c config.yaml a.pb.gz", before=before)


def check(native, config, status=1, options=""):
    (native.directory / "config.yaml").write_text(config)
    command = f"pyroprof daemon --check --state-dir state -c config.yaml {options}"
    return native.run(command, status=status)


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_read_the_same_however_they_were_saved(native, mock, way):
    server = mock()
    (native.directory / "token").write_bytes(SAVED_AS[way]("s3cret-token\n"))
    send(native, SAVED_AS[way](CONFIG.format(url=server.url)))
    (request,) = server.requests
    assert request.path == "/base/push.v1.PusherService/Push"
    assert request.headers["Authorization"] == "Bearer s3cret-token"
    assert (request.headers["X-Scope-OrgID"], request.headers["X-API-KEY"]) == ("team-a", "key-1")
    assert (request.labels["zone"], request.labels["note"]) == ("eu 1", "two lines")


def test_shipped_config_is_valid_with_every_example_uncommented(native):
    text = (ROOT / "packaging/pyroprof.yaml").read_text()
    assert "archive" in check(native, text, status=0).out
    examples = "\n".join(line[1:] for line in text.splitlines() if not re.match(r"# \S", line))
    (native.directory / "token").write_text("token\n")
    out = check(native, re.sub(r"/(etc|var/lib)/pyroprof/", "", examples), status=0).out
    assert all(f"sink {name}: " in out for name in ("pyroscope", "otlp", "dir"))
    assert not (native.directory / "state").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("interval: 5s\nfrequncy: 9", "line 2: unknown key 'frequncy' (did you mean 'frequency'?)"),
        ("spool:\n\n  maxsize: 1G", "line 3: unknown key 'maxsize' (did you mean 'max_size'?)"),
        ("sinks:\n- type: otlp\n  token: x", "line 3: unknown key 'token' (did you mean 'bearer_t"),
        ("sinks:\n- typ: dir", "line 2: unknown key 'typ' (did you mean 'type'?)"),
        ("sinks:\n- url: http://a\n  type: dir", "line 2: a sink of type dir has no key 'url'"),
        ("sinks:\n- path: a", "line 2: a sink needs a type"),
        ("sinks:\n- type: kafka", "type takes pyroscope, otlp or dir, not 'kafka'"),
        ("sinks:\n- type: pyroscope", "sink pyroscope: it needs a url"),
        ("sinks:\n- {type: pyroscope, url: 'host:4040'}", "url takes a URL such as"),
        ("sinks:\n- {type: dir, path: a}\n- {type: dir, path: b}", "two sinks have this name"),
        ("sinks:\n- {type: dir, path: /proc/version/a}", "cannot use /proc/version/a"),
        ("sinks:\n  type: dir", "line 1: sinks takes a list"),
        ("sinks:\n- {type: otlp, bearer_token_file: gone}", "cannot read the secret in gone"),
        ("sinks:\n- {type: otlp, bearer_token: a, username: b}", "keep one"),
        ('sinks:\n- {type: otlp, headers: {A: "b\\r\\nC: d"}}', "A holds a line break"),
        ('sinks:\n- {type: otlp, headers: {"A\\nC": d}}', "a header's name has"),
        ('labels: {a: "b\\nc"}', "line 1: a holds a line break"),
        ('labels: {a: "b\\0c"}', "with no NUL in it"),
        ("labels: {a-b: c}", "'a-b' is no label name"),
        ("frequency: 9\nfrequency: 19", "line 2: frequency is already set on line 1"),
        ("frequency: 0", "line 1: frequency takes a whole number from 1 to 10000, not '0'"),
        ("interval: 1ms", "interval takes at least 0.1s"),
        ("interval: [1s]", "interval takes one value"),
        ("lines: maybe", "lines takes true or false"),
        ("frequency:99", "mind the blank after the colon"),
        ("spool:\n\tkeep: 1h", "line 2: found character that cannot start any token"),
        ("lines: no\n---\nfrequency: 9", "line 3: a second document would be ignored"),
        ("labels:\n  a: ${NOT_SET_ANYWHERE}", "line 2: the variable NOT_SET_ANYWHERE is not set"),
        ("listen: {address: nowhere}", "give PORT, HOST:PORT or [IPV6]:PORT"),
        ("listen: {address: 99999}", "with a port up to 65535"),
        ("memory_budget: 64", "line 1: memory_budget has no unit, and would be read as 64 bytes"),
        ("spool: {max_size: 512}", "'512' is read as bytes (add a unit"),
        ("sinks:\n- {type: dir, path: a, max_age: 7}", "would be read as 7 seconds"),
        ("spool: {keep: 1M}", "cannot tell whether '1M' is minutes or months"),
        ("cpu_budget: 0.5", "such as 500m for half a core"),
        ("sinks:\n- {type: otlp, url: 'http://a:99999/b'}", "line 2: url has a port that is not"),
        ("sinks:\n- {type: otlp, url: 'http://[::1]:4x'}", "url has a port that is not"),
        ("sinks:\n- {type: otlp, proxy: 'a:99999'}", "its proxy has a port that is not"),
        ("sinks:\n- {type: otlp, url: 'http://a/v1/traces/'}", "ends in the route /v1/traces"),
        ("sinks:\n- {type: pyroscope, url: 'http://a/ingest?b'}", "and api: ingest)"),
        (
            "sinks:\n- {type: pyroscope, url: 'http://a/b/push.v1.PusherService/Push'}",
            "ends in the route /push.v1.PusherService/Push, which is added to it (remove",
        ),
        ("sinks:\n- {type: otlp, url: 'http://a/v1development/profiles/'}", "which is added to it"),
        (
            "scrape_configs:\n- {url: 'http://a/debug/pprof/heap', labels: {service_name: b}}",
            "line 2: an endpoint's url already ends in a route",
        ),
        ("labels:\n  a: !env NAME", "line 2: a value starts with !"),
        ("labels:\n  a: &b1c", "line 2: a value starts with &"),
        ("relabel_configs:\n- regex: \u201ca\u201d", "line 2: a value starts with a curly quote"),
        ("labels:\n  a: b\u00a0", "line 2: a key or a value has a no-break"),
        ("lines: no\nfrequency:\u00a09\ninterval: 1s", "no-break space"),
        ("```yaml\nlines: no\n```", "remove the code fence"),
        ("spool:\n  <<: 5", "line 2: << takes a map or a list of maps"),
        ("spool: &a\n  <<: *a", "line 2: << merges a map into itself"),
        ("spool:\n  <<: {}\n  <<: {}", "line 3: << is already set"),
        ("x-a: &a {kep: 1h}\nspool: {<<: *a}", "line 1: unknown key 'kep'"),
    ],
)
def test_mistake_is_named_with_its_place(native, config, message):
    assert message in check(native, config).err


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("labels: " + "[" * 500_000, "nests over 16 deep"),
        ("#" * 2**21, "over the limit of 1024 KiB"),
        (
            f"x-a: &a {dict.fromkeys(range(9999), 1)}\nx-b: {{<<: [{'*a,' * 9999}]}}",
            "merges too many entries",
        ),
    ],
    ids=["deep", "large", "merges"],
)
def test_config_past_a_limit_is_refused_at_once(native, config, message):
    start = time.monotonic()
    assert message in check(native, config).err
    assert time.monotonic() - start < 2


def test_merge_keys_give_way_to_a_maps_own_keys_and_to_earlier_maps(native, mock):
    server = mock()
    config = f"""
      x-server: &server {{type: pyroscope, url: "{server.url}/wrong", tenant: first}}
      x-labels: &labels {{zone: a, env: test}}
      x-more: &more {{<<: *server, tenant: second, headers: {{Key: b}}}}
      sinks:
        - url: {server.url}/own
          <<: [*server, *more]
          labels: {{<<: *labels, env: prod}}
    """
    send(native, config.encode())
    (request,) = server.requests
    assert request.path == "/own/push.v1.PusherService/Push"
    assert (request.headers["X-Scope-OrgID"], request.headers["Key"]) == ("first", "b")
    assert (request.labels["zone"], request.labels["env"]) == ("a", "prod")


def test_values_may_have_units_and_a_path_start_with_a_tilde(native, mock):
    server = mock()
    (native.directory / "home").mkdir()
    (native.directory / "home/token").write_text("from-home")
    sink = f"{{type: pyroscope, url: '{server.url}', bearer_token_file: ~/token}}"
    config = f"{{cpu_budget: 20m, memory_budget: 512Mi, interval: 1min, sinks: [{sink}]}}"
    send(native, config.encode(), before="HOME=$PWD/home")
    (request,) = server.requests
    assert request.headers["Authorization"] == "Bearer from-home"


def test_variables_are_values_and_never_yaml(native, mock):
    server = mock()
    config = b"""sinks:
      - type: pyroscope
        url: ${URL}
        tenant: ${NOT_SET_ANYWHERE:-}
        labels:
          odd: ${ODD}
          fallback: a${NOT_SET_ANYWHERE:-b}c
          literal: $${URL} $5
    """
    send(native, config, before=f"URL={server.url} ODD='x\": [y #${{URL}}'")
    (request,) = server.requests
    assert request.labels["odd"] == 'x": [y #${URL}'
    assert (request.labels["fallback"], request.labels["literal"]) == ("abc", "${URL} $5")
    assert "X-Scope-OrgID" not in request.headers


def test_flags_beat_the_file(native, daemons, mock):
    server, unused = mock(), mock()
    config = f"""{{frequency: 19, labels: {{env: file, zone: a}},
        sinks: [{{type: pyroscope, url: "{unused.url}", tenant: kept}}]}}"""
    daemon = daemons.start(f"--pyroscope {server.url} --label env=flag", config)
    daemon.wait_intervals(3)
    daemon.stop()
    request = server.requests[0]
    assert (request.labels["env"], request.labels["zone"]) == ("flag", "a")
    assert (request.headers["X-Scope-OrgID"], request.profile.period) == ("kept", 10**9 // 499)
    assert not unused.requests


def test_the_files_credentials_go_only_to_the_files_server(native, mock):
    own, other = mock(), mock()
    (native.directory / "token").write_text("s3cret")
    send(native, CONFIG.format(url=own.url).encode())
    upload(native, f"-c config.yaml --pyroscope {own.url}/elsewhere a.pb.gz")
    errors = upload(native, f"-c config.yaml --pyroscope {other.url} --header X-Own=1 a.pb.gz").err
    assert [request.headers["Authorization"] for request in own.requests] == ["Bearer s3cret"] * 2
    (request,) = other.requests
    assert request.headers["X-Own"] == "1" and "none of that sink's credentials" in errors
    assert not request.headers["Authorization"] and not request.headers["X-API-KEY"]


def test_a_secret_from_a_flag_or_the_environment_does_not_clash_with_the_files(native):
    (native.directory / "secret").write_text("hunter2")
    sink = "{type: otlp, url: 'http://127.0.0.1:1', bearer_token: a, header_files: {Key: secret}}"
    (native.directory / "config").write_text(f"sinks: [{sink}]")
    native.run("""OTEL_EXPORTER_OTLP_HEADERS=Key=ambient \\
        pyroprof daemon --check --source perf -c config --bearer-token-file secret
        pyroprof daemon --check --source perf -c config --header Key=flag""")


@pytest.mark.parametrize(
    "options",
    ["-F 0", "--interval soon", "--label a", "--label $'a=b\\nc'", "--otlp-protocol grpc2"],
)
def test_bad_flag_is_bad_usage(native, options):
    assert "error: " in check(native, "", status=2, options=options).err


def test_no_secret_reaches_a_log_status_or_profile(native, daemons, mock):
    """The servers repeat everything that they were sent."""

    def echo(status):
        def answer(request):
            names = "Authorization", "X-Key", "X-File"
            return status, " ".join([request.path, *(request.headers[n] or "" for n in names)]), {}

        return mock(answer)

    elsewhere = mock()
    refusing, denying = echo(400), echo(401)
    redirecting = mock(lambda _: (307, "", {"Location": elsewhere.url}))
    (native.directory / "file").write_text("SECRET-file\n")
    daemon = daemons.start(
        "--listen 0",
        f"""sinks:
        - {{type: pyroscope, name: a, url: "{refusing.url}/?key=SECRET-query",
           bearer_token: SECRET-token, headers: {{X-Key: SECRET-key}},
           header_files: {{X-File: file}}}}
        - {{type: otlp, name: b, url: "{denying.url}", username: user, password: SECRET-password}}
        - {{type: otlp, name: c, url: "{denying.url.replace("//", "//user:SECRET-password@")}"}}
        - {{type: pyroscope, name: d, url: "{redirecting.url}", bearer_token: SECRET-token}}""",
    )
    daemon.wait_intervals(5)
    shown = native.run("pyroprof status --state-dir state").out + str(daemon.status())
    daemon.stop()
    assert "HTTP 400: /push.v1.PusherService/Push?key=[hidden] Bearer [hidden]" in shown
    assert "redirects are not followed" in shown and not elsewhere.requests
    assert {request.headers["Authorization"] for request in denying.requests} == {
        "Basic dXNlcjpTRUNSRVQtcGFzc3dvcmQ="
    }
    kept = native.run("find state -type f -print0 | xargs -0 zcat -f").out
    assert "refused by sink a" in kept
    for text in shown, daemon.log, kept:
        assert "SECRET" not in text and "dXNlcjpTRUNSRVQ" not in text


@pytest.mark.parametrize(
    "line", ["bearer_token:SECRET: x", "url: SECRET", 'password: "SECRET\\n1"', "headers: [SECRET]"]
)
def test_no_secret_reaches_a_config_error(native, line):
    assert "SECRET" not in check(native, f"sinks:\n- type: otlp\n  {line}").err


def test_check_warns_of_types_that_perf_cannot_sample(native):
    check = "pyroprof daemon --check --state-dir state --source perf"
    assert "samples only cpu" in native.run(f"{check} -t cpu,heap").err
    assert not native.run(check).err
