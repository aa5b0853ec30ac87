# SPDX-License-Identifier: Apache-2.0
"""Reads and writes pprof files for the tests, sharing nothing with the daemon's code or schema.

load() also has `go tool pprof` open the file, and asserts that both agree on every total.
"""

import gzip
import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

TIME_LABEL = "pyroprof::time"

# Fields are numbered from 1, in order. A field is an int64 unless it names a type; * repeats it.
SCHEMA = {
    "Profile": "sample_type:*ValueType sample:*Sample mapping:*Mapping location:*Location "
    "function:*Function string_table:*bytes drop_frames keep_frames time_nanos duration_nanos "
    "period_type:ValueType period comment:*int64 default_sample_type",
    "ValueType": "type unit",
    "Sample": "location_id:*uint64 value:*int64 label:*Label",
    "Label": "key str num num_unit",
    "Mapping": "id:uint64 memory_start:uint64 memory_limit:uint64 file_offset:uint64 filename "
    "build_id has_functions:bool has_filenames:bool has_line_numbers:bool has_inline_frames:bool",
    "Location": "id:uint64 mapping_id:uint64 address:uint64 line:*Line",
    "Line": "function_id:uint64 line",
    "Function": "id:uint64 name system_name filename start_line",
}


def message_class(schema, top):
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="pprof.proto", package="t", syntax="proto3")
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for number, entry in enumerate(fields.split(), 1):
            field_name, _, kind = entry.partition(":")
            label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            added = message.field.add(name=field_name, number=number, label=label)
            kind = kind.lstrip("*") or "int64"
            if kind in schema:
                added.type, added.type_name = field.TYPE_MESSAGE, f".t.{kind}"
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    descriptor = pool.FindMessageTypeByName(f"t.{top}")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool).GetPrototype(descriptor)


Message = message_class(SCHEMA, "Profile")


@dataclass(frozen=True)
class Frame:
    name: str
    system_name: str
    file: str  # the source file
    line: int
    mapping: str  # the mapped file, or ""
    build_id: str
    address: int
    inlined: bool
    start_line: int


@dataclass
class Sample:
    frames: list  # root first
    values: dict  # by the name of the sample type
    labels: dict  # str or int values
    seconds: dict = field(default_factory=dict)  # the fraction of its values in each second

    @property
    def names(self):
        return [frame.name for frame in self.frames]

    @property
    def count(self):
        return self.values["samples"]

    @property
    def ns(self):
        return self.values["cpu"]


class Profile:
    def __init__(self, message):
        self.message = message
        self.strings = text = [raw.decode("utf-8", "strict") for raw in message.string_table]
        self.types = [(text[entry.type], text[entry.unit]) for entry in message.sample_type]
        self.period = message.period
        self.period_type = (text[message.period_type.type], text[message.period_type.unit])
        self.start_ns = message.time_nanos
        self.duration_ns = message.duration_nanos
        self.comments = [text[index] for index in message.comment]
        self._mappings = {0: Message().mapping.add(), **{m.id: m for m in message.mapping}}
        self._functions = {function.id: function for function in message.function}
        self._frames = {location.id: self._expand(location) for location in message.location}
        self.samples = [self._sample(sample) for sample in message.sample]

    def _expand(self, location):
        text, mapping = self.strings, self._mappings[location.mapping_id]
        assert location.line, f"location {location.address:#x} would show no frame"
        frames = []
        for line in reversed(location.line):
            function = self._functions[line.function_id]
            frames.append(
                Frame(
                    name=text[function.name],
                    system_name=text[function.system_name],
                    file=text[function.filename],
                    line=line.line,
                    mapping=text[mapping.filename],
                    build_id=text[mapping.build_id],
                    address=location.address,
                    inlined=bool(frames),
                    start_line=function.start_line,
                )
            )
        return frames

    def _sample(self, sample):
        text, labels, shares = self.strings, {}, Counter()
        for one in sample.label:
            if text[one.key] == TIME_LABEL:
                first, length, share = one.num // 10**6, one.num // 1000 % 1000 + 1, one.num % 1000
                shares.update(dict.fromkeys(range(first, first + length), share))
            else:
                labels[text[one.key]] = text[one.str] if one.str else one.num
        total = shares.total()
        return Sample(
            [frame for at in reversed(sample.location_id) for frame in self._frames[at]],
            {name: value for (name, _), value in zip(self.types, sample.value, strict=True)},
            labels,
            {second: share / total for second, share in shares.items()},
        )

    def total(self, type_name):
        return sum(sample.values[type_name] for sample in self.samples)

    @property
    def total_ns(self):
        return self.total("cpu")

    @property
    def total_count(self):
        return self.total("samples")


@cache
def _go_pprof_program():
    """`go tool` takes longer to find pprof than pprof takes to run, so it is asked only once."""
    settings = {"env": {**os.environ, "GOTOOLCHAIN": "local"}, "timeout": 600}
    # Newer releases compile the tool at its first run, and only then give it a lasting path.
    subprocess.run(["go", "tool", "pprof", "-h"], capture_output=True, check=False, **settings)
    return subprocess.check_output(["go", "tool", "-n", "pprof"], text=True, **settings).strip()


def go_tool_pprof(path, *options):
    """Returns what `go tool pprof` prints for the file."""
    result = subprocess.run(
        [_go_pprof_program(), "-symbolize=none", *options, Path(path).resolve(strict=True)],
        capture_output=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, f"go tool pprof refuses {path}: {result.stderr!r}"
    return result.stdout.decode()


def parse(data):
    return Profile(Message.FromString(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data))


def load(path):
    profile = parse(Path(path).read_bytes())
    listing = go_tool_pprof(path, "-raw").partition("\nLocations\n")[0].rpartition("Samples:\n")[2]
    rows = [row.split() for row in re.findall(r"^((?: +-?\d+)+): [\d ]*$", listing, re.MULTILINE)]
    for column, (name, _) in enumerate(profile.types):
        theirs, ours = sum(int(row[column]) for row in rows), profile.total(name)
        assert theirs == ours, f"{name} totals {ours} in {path}, but {theirs} in go tool pprof"
    return profile


class Builder:
    """Makes an input for `pyroprof report`. Any text may be bytes, which need not be UTF-8.

    Ids are sparse and descend, as the format allows, so a reader cannot take them for positions.
    """

    CPU_TYPES = (("samples", "count"), ("cpu", "nanoseconds"))

    def __init__(self, types=CPU_TYPES, period=10_000_000, **fields):
        self.message = Message(period=period, **fields)
        self._strings, self._ids = {}, {}
        self.string("")
        for name, unit in types:
            self.message.sample_type.add(type=self.string(name), unit=self.string(unit))
        self.message.period_type.CopyFrom(self.message.sample_type[-1])

    def string(self, text):
        raw = text.encode() if isinstance(text, str) else text
        if raw not in self._strings:
            self._strings[raw] = len(self._strings)
            self.message.string_table.append(raw)
        return self._strings[raw]

    def _intern(self, table, **fields):
        key = (table, repr(fields))
        if key not in self._ids:
            self._ids[key] = 900_000_000 - 7 * len(self._ids)
            getattr(self.message, table).add(id=self._ids[key], **fields)
        return self._ids[key]

    def location(self, *names, file="/bin/app", source="", address=0):
        """Later names are inlined into earlier ones. Files map offset 0x1000 at 0x400000."""
        extent = {"memory_start": 0x400000, "memory_limit": 0x500000, "file_offset": 0x1000}
        mapping = self._intern("mapping", filename=self.string(file), **extent) if file else 0
        functions = [
            self._intern("function", name=self.string(name), filename=self.string(source))
            for name in reversed(names)
        ]
        lines = [{"function_id": function} for function in functions]
        return self._intern("location", mapping_id=mapping, address=address, line=lines)

    def add(self, stack, *values, **labels):
        """The stack is root first: names, or results of location()."""
        ids = [frame if isinstance(frame, int) else self.location(frame) for frame in stack]
        sample = self.message.sample.add(location_id=ids[::-1], value=values)
        for key, value in labels.items():
            field = {"num": value} if isinstance(value, int) else {"str": self.string(value)}
            sample.label.add(key=self.string(key), **field)
        return self

    def write(self, path):
        path.write_bytes(gzip.compress(self.message.SerializeToString(), compresslevel=1))
        return path
