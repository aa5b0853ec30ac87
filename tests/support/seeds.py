# SPDX-License-Identifier: Apache-2.0
"""Valid inputs for each target in tests/fuzz, from which the mutations start."""

import gzip
import json
import os
import re
from struct import pack

from jit import SOURCES, build_dotnet, build_java
from languages import PYTHON
from machines import PYROPROF, ROOT, WORKLOADS
from managed import PROGRAMS, SERVING, build_go


def records(_):
    spans = pack("8I", 168, 16, 184, 136, 320, 16, 336, 64)
    sample = pack("IHH2Q2I16s2I2Q", 408, 1, 168, 1, 1, 7, 7, b"app", 0, 1, 2**17 - 1, 4096)
    yield (sample + spans + bytes(64) + pack("2I", 400, 8)).ljust(408, b"\1") * 2
    chain = pack("5Q", 4, 2**64 - 128, 1, 2**64 - 512, 2)
    registers = pack("Q", 2) + bytes(136)
    yield pack("IHH2IQ", 9, 0, 240, 7, 7, 1) + chain + registers + pack("4Q", 16, 0, 0, 16)
    yield pack("IHH", 10, 0, 96) + bytes(64) + b"/bin/app"[:7] + bytes(17)
    yield pack("IHH", 3, 0, 40) + bytes(8) + b"app" + bytes(21)


def rules(shell):
    shell.build("app", "frames.c")
    listing = shell.here("objcopy -O binary -j .eh_frame app frames; readelf -SW app")
    table = (shell.directory / "frames").read_bytes()
    at, *code = (
        int(re.search(rf"\.{name} +\w+ +(\w+)", listing)[1], 16)
        for name in ("eh_frame", "plt", "text")
    )
    for pc in code[0] + 27, *range(code[1], code[1] + 2048, 256):
        yield pack("2I", at, pc) + table


def elf(shell):
    small = "-shared -fPIC -Wl,-z,noseparate-code"
    renamed = f"{small} -Wl,--defsym=malloc=outer,--defsym=free=outer,--defsym=calloc=main"
    for flags in small, renamed:
        shell.build("app", "named.c", flags)
        yield (shell.directory / "app").read_bytes()
    shell.build("app", "probed/probed.c", f"{small} -idirafter /usr/include/x86_64-linux-gnu")
    yield (shell.directory / "app").read_bytes()
    shell.build("app", "labelled/main.c", f"{small} -I{ROOT}/labels/c -I{ROOT}/tests/workloads")
    yield (shell.directory / "app").read_bytes()
    luas = [f"LUA='\"5.{minor}\"'" for minor in (1, 3, 5)]
    for runtime in "PHP", "PHP_THREADED", "PERL", "PERL_THREADED", "LUAJIT", "ERLANG", *luas:
        labels = f"{WORKLOADS}/labelled/own.c" * (runtime == "LUAJIT")
        shell.build("app", "runtime_marks.c", f"{small} -s -D{runtime} {labels}")
        yield (shell.directory / "app").read_bytes()


def pclntab(_):
    """One function of 64 bytes, in the layouts of Go 1.20, 1.16 and 1.2."""
    head, sizes = pack("2x2B", 1, 8), b"\x02\x10\x10\x20\x00\0\0\0"
    rest = pack("8I", 0, 0, 0, 1, 0, 0, 0, 0) + bytes(16)
    offsets = pack("8Q", 1, 0, 0, 72, 80, 80, 80, 96)
    middle = b"main.f\0\0" + b"\0" + sizes + bytes(7)
    step = pack("Q", 1)
    yield (
        step + pack("I", 0xFFFFFFF1) + head + offsets + middle + pack("5I", 0, 16, 64, 0, 0) + rest
    )
    offsets = pack("7Q", 1, 0, 64, 72, 72, 72, 88)
    yield step + pack("I", 0xFFFFFFFA) + head + offsets + middle + pack("4Q", 0, 24, 64, 0) + rest
    yield step + pack("I", 0xFFFFFFFB) + head + pack("5Q", 1, 0, 40, 64, 0) + rest + middle


def items(shell):
    def item(tag, value=0, text=b""):
        return pack("HHI", tag, len(text), value) + text + bytes(-len(text) % 8)

    wanted = "FRAME ENTRY FIRST_LINE NAME FILE VALIDATED LINE_INDEX LINES LABEL_NAME KIND CALL_CODE"
    wanted += " SAME_FRAME"
    prints = "".join(f'printf("%d ", TAG_{tag});' for tag in wanted.split())
    tags = shell.here(f"""echo 'int main() {{ {prints} }}' | gcc -w -xc - -o tags \\
        -I{ROOT}/include -include stdio.h -include {ROOT}/daemon/model/walker_items.h; ./tags""")
    frame, entry, first_line, name, file, sound, index, lines, label, kind, code, same = map(
        int, tags.split()
    )
    described = item(first_line, 3) + item(name, 0, b"f") + item(file + 2, 0, b"a\0.\0")
    described += (
        item(sound) + item(index, 0, bytes(range(80))) + item(lines, 0, bytes(range(128, 208)))
    )
    described += item(kind, 1) + item(code, 0, pack("2I", 0x10212, 0x10242))
    described += item(code + 1, 12) + item(code + 2, 0, b"\1\0\11a\0\0\11b\0\0\11\0")
    call = item(frame, 6) + described + item(1, len(described), b"the key.") + item(entry)
    labels = (
        item(label, 0, b"route") + item(label + 1, 0, b"/a") + item(label + 2, 0, b"12345678a\0b\0")
    )
    labels += item(label + 3, 0, bytes(range(24))) + item(label + 4, 0, b"\0\1a")
    versions = [(1, 309), (1, 310), (1, 312), (2, 303), (3, 0), (9, 802), (10, 536), (11, 201)]
    for language, version in versions + [(12, version) for version in range(501, 506)]:
        yield pack("2I", language, version) + call * 2 + item(same) + call + labels


def compiled(shell):
    """Recorded unwinds through real JIT runtimes, with .NET if DOTNET_ROOT names an SDK."""
    taper = PYROPROF.parent / "mutate/taper"
    shell.run(f"make -s -C {ROOT} BUILD={PYROPROF.parent} {taper}")
    commands = [f"{build_java(shell, 'java', 'Orders')} Orders", f"node {SOURCES}/orders.js"]
    shell.here(f"erlc {WORKLOADS}/scripts/shares.erl")
    commands.append("erl -noshell -run shares main")
    if home := os.environ.get("DOTNET_ROOT"):
        commands.append(build_dotnet(shell, home))
    for command in commands:
        shell.run(f"echo | {taper} record --source perf --no-lines -o x.pb.gz -- {command} 1")
        tapes = sorted(shell.directory.glob("tape-*"))
        assert tapes
        for tape in tapes:
            yield tape.read_bytes()
            tape.unlink()


def dumps(shell):
    """Recorded dumps of a Go service and of asyncio's tasks."""
    taper = PYROPROF.parent / "mutate/taper"
    shell.run(f"make -s -C {ROOT} BUILD={PYROPROF.parent} {taper}")
    for start in f'{build_go(shell, "service")} 3; eval "$go"', f"{PYTHON} {PROGRAMS}/tasks.py 1":
        shell.run(f"""{SERVING} serve {start}
            {taper} record --source perf -t goroutine -o x.pb.gz -p $target -- true""")
        tape = shell.directory / "tape-dump"
        assert tape.stat().st_size > 2000
        yield tape.read_bytes()
        tape.unlink()


def perf_maps(_):
    yield pack("Q", 256) + b"100 200 first\n300 80 second one\r\n100 10 third\n"
    header = pack("6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 1, 0)
    load = pack("2IQ2I4Q", 0, 64, 2, 7, 7, 256, 256, 512, 1) + b"first\0\0\0"
    move = pack("2IQ2I5Q", 1, 64, 3, 7, 7, 1024, 256, 1024, 512, 1)
    yield pack("Q", 256) + header + load + move


def contexts(_):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    def attribute(key, value):
        return field(1, key) + field(2, value)

    names = field(5, b"".join(field(1, field(1, name)) for name in (b"route", b"x" * 64)))
    yield (
        field(1, field(1, attribute(b"service.name", field(1, b"shop"))))
        + field(2, attribute(b"threadlocal.schema_version", field(1, b"tls_v1")))
        + field(2, attribute(b"threadlocal.attribute_key_map", names))
    )


def cgroups(_):
    name, uid = "ab" * 32, "01234567-89ab-cdef-0123-456789abcdef"
    pod = f"kubepods-besteffort-pod{uid.replace('-', '_')}.slice"
    for path in (
        f"/kubepods.slice/kubepods-besteffort.slice/{pod}/cri-containerd-{name}.scope",
        f"/kubepods/burstable/pod{uid}/crio-{name}",
        f"/user.slice/user@1000.service/libpod-{name}.scope/container",
        rf"/system.slice/system-a\x2db.slice/a\x2db@1.service/docker/{name}",
        f"/nomad.slice/{uid}.web.scope",
        f"/ecs/{name[:32]}/{name}",
        "/lxc.payload.web/init.scope",
    ):
        yield path.encode()
    config = {"Image": "web:1", "Labels": {"io.kubernetes.pod.name": "web", "a.b": "c"}}
    annotations = {"io.kubernetes.cri.sandbox-name": "web", "io.kubernetes.cri-o.ImageName": "web"}
    yield json.dumps({"Name": "/web", "Config": config, "annotations": annotations}).encode()
    yield json.dumps([{"id": "abc", "names": ["web"], "metadata": '{"image-name": "w"}'}]).encode()
    yield b'{"__meta_kubernetes_pod_name": "web"}'


def config(_):
    yield b"""frequency: 19
interval: 1m30s
labels: {team: a}
spool: {max_size: 64M}
sinks: [{type: otlp, url: 'http://127.0.0.1:1', headers: {a: b}}, {type: dir, path: /x}]
relabel_configs:
  - {source_labels: [service_name, __meta_kubernetes_namespace], regex: '(?P<a>.*)/(.*);.*',
     target_label: 'x_${a}', replacement: '$2$$'}
  - {action: labelmap, regex: __meta_(.*)}
  - {action: uppercase, source_labels: [service_name], target_label: loud}
  - {action: keepequal, source_labels: [a], target_label: b}
  - {action: labeldrop, regex: 'x_.*'}
"""


def stored(_):
    for path in sorted(ROOT.glob("tests/fixtures/state-v1/spool/*.pb.gz")):
        yield gzip.decompress(path.read_bytes())
        yield path.name.encode()
