# SPDX-License-Identifier: Apache-2.0
"""view.py [DIR]: `pyroprof view` in Chromium, on a week of a busy 16-CPU host's history.

DIR keeps the history, in `week`, and the viewer's cache, in `cache`. Each is made if it is missing,
so remove `cache` to time the first pass again. The week repeats a few minutes of the daemon's own
files, from the replay that scale.py uses. Times run until the page has drawn.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import scale
from usage import BUILD, ROOT, ROUNDS, cpu_seconds, spread

sys.path += [str(ROOT / "tests/support"), str(ROOT / "tests/vm")]
from browser import Browser  # type: ignore[import]
from viewer import Viewer  # type: ignore[import]

HOST = scale.Host(cpus=16, processes=64, containers=16)
INTERVAL, ORIGINALS, HOUR, WEEK = 15, 12, 3600, 7 * 86400


def make_week(week: Path) -> None:
    if not scale.RECORDING.exists():
        scale.record()
    with tempfile.TemporaryDirectory(dir=week.parent) as name:
        directory = Path(name)
        scale.configure(HOST, directory, 0)
        # The first intervals wait for their binaries, and the last is cut short.
        scale.start_daemon(HOST, directory, (ORIGINALS + 2) * INTERVAL + 5).communicate()
        originals = sorted(directory.glob("state/archive/*ms.pb.gz"))[2 : 2 + ORIGINALS]
        (directory / "week").mkdir()
        count = str(WEEK // INTERVAL)
        subprocess.run([BUILD / "history", directory / "week", count, *originals], check=True)
        (directory / "week").rename(week)


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def has_timeline(page: Any) -> bool:
    return bool(page.element("plot").get_attribute("aria-busy") == "false")


def share_read(page: Any) -> float:
    counts = re.search(r"estimate from (\d+) of (\d+) files", page.text("comments"))
    return int(counts[1]) / int(counts[2]) if counts else 1


def first_pass(page: Any, directory: Path) -> None:
    start, shown = time.monotonic(), set()
    with Viewer(directory / "week", cache=directory / "cache") as viewer:
        page.begin(viewer.url)
        while not has_timeline(page):
            shown.add(page.text("first-pass"))
            time.sleep(1)
        pid = viewer.process.pid
        print(
            f"first pass: {time.monotonic() - start:.0f} s, {cpu_seconds(pid):.0f} s of CPU, "
            f"{peak_megabytes(pid):.0f} MB; {len(shown - {''})} steps of progress shown",
            flush=True,
        )


def one_round(page: Any, directory: Path, hours_ago: int) -> dict[str, float]:
    page.driver.get("about:blank")
    start = time.monotonic()
    with Viewer(directory / "week", cache=directory / "cache") as viewer:
        pid = viewer.process.pid
        page.begin(viewer.url)
        page.wait(lambda: has_timeline(page), 600)
        figures = {"timeline, from the command's start, s": time.monotonic() - start}
        figures["  the server's CPU so far, s"] = cpu_seconds(pid)
        page.settle()
        figures["with the last 15 minutes and the spikes, s"] = time.monotonic() - start
        end = int(re.findall(r"range=\d+-(\d+)", page.driver.current_url)[0]) - hours_ago * HOUR
        start, used = time.monotonic(), cpu_seconds(pid)
        page.driver.execute_script("location.hash = arguments[0]", f"range={end - HOUR}-{end}")
        page.wait(lambda: page.text("duration") == "1 h" or page.text("problem"), 600)
        figures["an hour's first flame graph and table, s"] = time.monotonic() - start
        figures["  the share of its files in that estimate"] = share_read(page)
        page.settle()
        assert not page.text("problem"), page.text("problem")
        figures["an hour's exact flame graph and table, s"] = time.monotonic() - start
        figures["  the server's CPU for both, s"] = cpu_seconds(pid) - used
        figures["  busy CPUs in that hour"] = page.total() / 1e9 / HOUR
        figures["the server's peak memory, MB"] = peak_megabytes(pid)
        heap = page.driver.execute_cdp_cmd("Runtime.getHeapUsage", {})
        figures["the page's heap, MB"] = heap["usedSize"] / 1e6
    return figures


def main() -> None:
    directory = Path(sys.argv[1] if sys.argv[1:] else BUILD / "view").resolve()
    directory.mkdir(exist_ok=True)
    if not (directory / "week").exists():
        make_week(directory / "week")
    sizes = [path.stat().st_size for path in (directory / "week").iterdir()]
    print(f"{len(sizes)} files, {sum(sizes) / 1e9:.1f} GB", flush=True)
    with Browser() as page:
        if not (directory / "cache").exists():
            first_pass(page, directory)
        rounds = [one_round(page, directory, 1 + number) for number in range(ROUNDS)]
    for name in rounds[0]:
        print(f"{name:45}{spread((figures[name] for figures in rounds), 2)}")


if __name__ == "__main__":
    main()
