# SPDX-License-Identifier: Apache-2.0
"""Compares our frames with llvm-symbolizer's."""

import json
import os
import re
import subprocess

import pprof


def build_id(shell, path):
    return re.search(r"Build ID: (\w+)", shell.here(f"readelf -n {path}"))[1]


def chains(profile, program):
    """For each address in the program, its function and those inlined there, outermost first."""
    found = {}
    for sample in profile.samples:
        for frame in sample.frames:
            if os.path.basename(frame.mapping) != program:
                continue
            if not frame.inlined:
                found[frame.address] = []
            found[frame.address].append(frame)
    return found


def disagreements(found, reference):
    """`reference` has the same code as the program of `found`, and DWARF that LLVM can read."""
    text = subprocess.run(
        ["llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={reference}"],
        input="\n".join(map(hex, found)),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    symbols = subprocess.run(["nm", reference], capture_output=True, text=True, check=True).stdout
    starts = {name: start for start, name in re.findall(r"(?m)^(\w+) [tTwW] (.*)", symbols)}
    wrong = []
    for (address, frames), line in zip(found.items(), text.splitlines(), strict=True):
        ours = [(f.system_name, os.path.normpath(f.file), f.line) for f in frames]
        theirs = [
            (entry["FunctionName"], os.path.normpath(entry["FileName"]), entry["Line"])
            for entry in reversed(json.loads(line)["Symbol"])
        ]
        # A function may have several symbols, as a C++ constructor has.
        if starts.get(ours[0][0], "ours") == starts.get(theirs[0][0], "theirs"):
            theirs[0] = (ours[0][0], *theirs[0][1:])
        # LLVM has no names for the stubs of the PLT, and gives the C runtime's symbols a file.
        if not theirs[0][2] and not ours[0][2] and len(ours) == len(theirs) == 1:
            if ours[0][0] == theirs[0][0] or ours[0][0].endswith("@plt"):
                continue
        if ours != theirs:
            wrong.append((hex(address), ours, theirs))
    return wrong


def write_unnamed(shell, program, output, step=1, only=""):
    """Writes a profile with an unnamed sample at every `step`th instruction of each function."""
    which = f"--disassemble={only}" if only else "-d"
    listing = shell.here(f"objdump {which} -j .text --no-show-raw-insn {program}")
    addresses = re.findall(r"(?m)^ *([0-9a-f]+):\t(?!nop|int3|cs nop|data16|xchg +%ax)", listing)
    builder = pprof.Builder()
    mapping = builder.message.mapping.add(id=1, memory_limit=1 << 40)
    mapping.filename, mapping.build_id = map(builder.string, (program, build_id(shell, program)))
    segment = re.search(r"LOAD +(\w+) (\w+) .* R E", shell.here(f"readelf -lW {program}"))
    mapping.file_offset, mapping.memory_start = int(segment[1], 16), int(segment[2], 16)
    for number, address in enumerate(addresses[::step], 1):
        builder.message.location.add(id=number, mapping_id=1, address=int(address, 16))
        builder.add([number], 1, 1)
    builder.write(shell.directory / output)
