# SPDX-License-Identifier: Apache-2.0
"""Builds the workloads for Java and .NET, and asks about compiled frames."""

import json
import re
from collections import Counter

from machines import WORKLOADS
from stacks import is_whole

SOURCES = WORKLOADS / "compiled"
MAPPINGS = ("[java]", "[javascript]", "[dotnet]", "[jit]")
DOTNET_SETTINGS = "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics_IPC=0"


def build_java(shell, java, *names):
    """Returns the command that runs a class."""
    shell.here(f"{java}c -d . " + " ".join(f"{SOURCES}/{name}.java" for name in names))
    return f"{java} -Xss2m -cp ."


def build_dotnet(shell, home):
    """With the compiler alone, which needs no network. Returns the command that runs Orders."""
    (version,) = (home / "shared/Microsoft.NETCore.App").iterdir()
    framework = {"name": "Microsoft.NETCore.App", "version": version.name}
    settings = json.dumps({"runtimeOptions": {"framework": framework}})
    (shell.directory / "Orders.runtimeconfig.json").write_text(settings)
    libraries = home.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")
    references = " ".join(f"-r:{path}" for path in libraries)
    dotnet = f"{DOTNET_SETTINGS} {home}/dotnet"
    compiler = f"{dotnet} {home}/sdk/*/Roslyn/bincore/csc.dll -nologo -optimize"
    shell.here(f"{compiler} -out:Orders.dll {references} {SOURCES}/Orders.cs")
    return f"{dotnet} Orders.dll"


def managed(sample):
    return [frame for frame in sample.frames if frame.mapping in MAPPINGS]


def bare_names(sample):
    """Of its managed frames, without their classes."""
    return [frame.name.rpartition(".")[2] for frame in managed(sample)]


def is_named(sample):
    return is_whole(sample) and not {"[unknown]", "[anonymous]"} & set(sample.names)


def judge_made(profile):
    """Counts the samples of a thread that takes the name of each function that it makes."""
    verdicts = Counter()
    for sample in profile.samples:
        thread = sample.labels["thread_name"]
        made = set(re.findall(r"Made\d+", " ".join(sample.names)))
        assert made <= {thread}, (thread, sample.names)
        if thread.startswith("Made") and (made or not is_named(sample)):
            verdicts["right" if made else "unknown"] += sample.count
    return verdicts
