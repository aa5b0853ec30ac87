# SPDX-License-Identifier: Apache-2.0
"""Reads the manual's pages, and runs the commands that its guides show."""

import re
from dataclasses import dataclass

from machines import ROOT

OMITTED = "..."
FIGURE = re.compile(r"0x[0-9a-f]+|\b[0-9a-f]{16,}\b|\d[\d.]*( (ns|us|ms|s|min|B|[KMG]iB)\b)?")
CHART = re.compile(r"[▁-█░─┬]|^( +\d\d:\d\d:\d\d)+$|(?<=  spike)[ \d]+$")


def section(page, heading):
    """The text under a title or a second-level heading. `page` is under docs/, without .md."""
    text = (ROOT / f"docs/{page}.md").read_text()
    return re.split(rf"\n##? {re.escape(heading)}\n", text)[1].split("\n## ")[0]


def code_block(text, language):
    """The first fenced block of that language."""
    return re.search(rf"(?s)```{language}\n(.*?)```", text)[1]


@dataclass
class Step:
    command: str
    shown: list


def steps_in(text):
    """In a console block, a command follows "$ ", and the lines after it are its output."""
    steps = []
    for block in re.findall(r"(?ms)^```console\n(.*?)^```", text):
        for command, shown in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block):
            steps.append(Step(command, shown.splitlines()))
    return steps


def without_figures(line):
    """Numbers, units, charts and widths differ from run to run. Words and signs must not."""
    return " ".join(FIGURE.sub("#", CHART.sub("", line)).split())


def is_printed(shown, output):
    """A line that ends in OMITTED needs only to start a line of the output."""
    expected = without_figures(shown)
    lines = [without_figures(line) for line in output.splitlines()]
    if expected.endswith(OMITTED):
        return any(line.startswith(expected.removesuffix(OMITTED).rstrip()) for line in lines)
    return expected in lines


class Guide:
    """Runs a guide one section at a time. Each real session is kept in transcript.txt."""

    def __init__(self, name):
        self.page = f"guides/{name}"
        self.not_run = steps_in((ROOT / f"docs/{self.page}.md").read_text())

    def run(self, shell, *headings, before="", replace=("", ""), timeout=600):
        """Returns each command's output, which must have every line that the guide shows.

        The script `before` sets the scene. The tests are root already, so sudo does nothing.
        """
        steps = [step for heading in headings for step in steps_in(section(self.page, heading))]
        script = f'sudo() {{ "$@"; }}; exec 9>&2\n{before}\n'
        for number, step in enumerate(steps):
            output = f"'{shell.directory}/output.{number}'"
            script += f"""trap "cat {output} >&9" ERR
                {{ {step.command.replace(*replace)}\n}} >{output} 2>&1\n"""
        shell.run(script, timeout=timeout)
        outputs = [(shell.directory / f"output.{n}").read_text() for n in range(len(steps))]
        with (shell.directory / "transcript.txt").open("a") as transcript:
            for step, output in zip(steps, outputs, strict=True):
                transcript.write(f"$ {step.command}\n{output}")
        for step, output in zip(steps, outputs, strict=True):
            missing = [line for line in step.shown if not is_printed(line, output)]
            assert not missing, f"$ {step.command}\n{output}"
            self.not_run.remove(step)
        return outputs
