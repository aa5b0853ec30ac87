# SPDX-License-Identifier: Apache-2.0
"""What a command leaves beside its output when it is killed."""

import os
import signal
import time

import pytest
from daemons import make_profile


@pytest.mark.parametrize("command", ["report", "symbolize"])
def test_kill_in_the_middle_of_a_write_leaves_the_old_file_and_no_other(native, command):
    """The kernel kills a process that writes past its limit on the size of a file."""
    make_profile(native.directory / "in.pb.gz", stacks=2000)
    script = f"mkdir -p out; pyroprof {command} -o out/x.pb.gz in.pb.gz"
    native.run(script)
    whole = (native.directory / "out/x.pb.gz").read_bytes()
    native.run(f"ulimit -c 0 -f 1; {script} || exit $?", status=128 + signal.SIGXFSZ)
    assert os.listdir(native.directory / "out") == ["x.pb.gz"]
    assert (native.directory / "out/x.pb.gz").read_bytes() == whole


def test_old_temporary_file_is_removed_and_one_in_use_is_kept(native):
    """A file system with no unnamed files, such as NFS, is left with these."""
    make_profile(native.directory / "in.pb.gz")
    ages = {".pyroprof-1-a.tmp": 7200, ".pyroprof-2-b.tmp": 60, "notes.tmp": 7200}
    for name, age in ages.items():
        (native.directory / name).touch()
        os.utime(native.directory / name, (time.time() - age,) * 2)
    native.run("pyroprof report -o out.pb.gz in.pb.gz")
    assert [name for name in ages if (native.directory / name).exists()] == list(ages)[1:]
