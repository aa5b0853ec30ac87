# SPDX-License-Identifier: Apache-2.0
"""What the tests of managed runtimes share: the programs in workloads/managed/, and their sums."""

from collections import Counter

from languages import from_conda
from machines import WORKLOADS

PROGRAMS = WORKLOADS / "managed"
GO_TYPES = ["heap", "block", "mutex", "goroutine"]

# Starts a program that prints "ready" and then reads a line. `go` sends that, and prints the rest.
SERVING = """serve() {
    rm -f $FIFOS/in $FIFOS/out; mkfifo $FIFOS/in $FIFOS/out
    "$@" <$FIFOS/in >$FIFOS/out & target=$!
    exec 3>$FIFOS/in 4<$FIFOS/out; trap "kill $target 2>/dev/null || true" EXIT; read ready <&4
}
FIFOS=$(mktemp -d); go='echo >&3; cat <&4'
"""


def build_go(shell, name, version=None, flags=""):
    """Builds it stripped, with the machine's Go or with one from conda-forge."""
    go = from_conda("go", version) if version else "go"
    settings = "GOTOOLCHAIN=local CGO_ENABLED=0 GOFLAGS="
    shell.here(f"{settings} {go} build {flags} -ldflags='-s -w' -o {name} {PROGRAMS}/{name}.go")
    return f"./{name}"


def record_served(shell, command, options, go="$go", timeout=240):
    recorder = f'{shell.recorder(options)} -p $target -- sh -c "{go}"'
    return shell.run(f"{SERVING} serve {command}\n{recorder}", timeout=timeout)


def by_function(samples, column, prefix="main."):
    """The sum under each function whose name has the prefix, and as the leaf of each."""
    sums = Counter()
    for sample in samples:
        names = {name for name in sample.names if name.startswith(prefix)}
        for name in names | {f"{leaf} itself" for leaf in names & {*sample.names[-1:]}}:
            sums[name] += sample.values[column]
    return +sums


def seconds_under(samples, *names):
    return sum(one.values["wall"] for one in samples if set(names) <= set(one.names)) / 1e9
