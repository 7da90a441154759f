"""Write a small program, run the real command on it, and read the result."""

import ast
import importlib.util
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import command_line
import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "programs"
PYTHON = sys.executable
NO_SEARCH = ("--max-runs", "2")  # for a test of what the two free runs show
TIME_OF_DAY = re.compile(r"time\b(?![.,\n])|time_ns|date")  # only then must runs fall in different seconds
MARK = re.compile(r"# <- ([\w-]+)")


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"needs {module}")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def faults(report):
    """The code and the line of each error and warning."""
    found = [f for f in report["findings"] if f["severity"] != "note"]
    return sorted((f["code"], f["site"]["line"] if f["site"] else 0) for f in found)


def marks_in(program, function):
    """The code and the line of each fault that is marked in one function of a file."""
    lines = program.read_text().splitlines()
    node = next(each for each in ast.parse("\n".join(lines)).body if getattr(each, "name", None) == function)
    return sorted((code, at) for at in range(node.lineno, node.end_lineno + 1) for code in MARK.findall(lines[at - 1]))


class Project:
    def __init__(self, folder):
        self.folder, self._may_read_the_time = folder, False

    def write(self, source, name="program.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self._may_read_the_time |= bool(TIME_OF_DAY.search(source))
        path.write_text(dedent(source).lstrip("\n"))
        return path

    def execute(self, *command, env=None, input="", timeout=300):
        return subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def python(self, *arguments, **options):
        return self.execute(PYTHON, *arguments, **options)

    def rngtrace(self, *arguments, **options):
        if options or not command_line.can_run():
            result = self.python("-m", "rngtrace", *arguments, **options)
        else:
            result = command_line.run(list(map(str, arguments)), self.folder, waits=self._may_read_the_time)
        assert not re.search(r'File ".*rngtrace.cli.\w+\.py"', result.stderr), result.stderr
        return result

    def report(self, command, *arguments, **options):
        result = self.rngtrace(command, "--json", *arguments, **options)
        assert result.returncode != 2, result.stderr
        report = json.loads(result.stdout)
        assert result.returncode == {"clean": 0, "faulty": 1, "inconclusive": 3}[report["verdict"]]
        return {**report, "stderr": result.stderr}

    def check(self, source, *flags, **options):
        self.write(source)
        return self.report("check", *flags, "--", PYTHON, "program.py", **options)

    def record(self, source=None, run="run", *flags, **options):
        if source:
            self.write(source)
        return self.rngtrace("run", "-o", run, *flags, "--", PYTHON, "program.py", **options)

    def expect(self, source, *flags):
        """`check` must find the faults marked `# <- code`, and nothing else."""
        report = self.check(source, *flags)
        lines = (self.folder / "program.py").read_text().splitlines()
        marked = sorted((code, number) for number, line in enumerate(lines, 1) for code in MARK.findall(line))
        assert faults(report) == marked, (faults(report), [f["message"] for f in report["findings"]], report["stderr"])
        assert report["verdict"] == ("faulty" if marked else "clean"), json.dumps(report, indent=1)
        assert "Traceback" not in report["stderr"], report["stderr"]
        return report

    def assert_unchanged(self, source, *options):
        """The program must print and exit alike, traced and not."""
        self.write(source)
        plain = self.python(*options, "program.py")
        traced = self.python(*options, "program.py", env={"RNGTRACE": "runs"})
        assert (traced.stdout, traced.stderr, traced.returncode) == (plain.stdout, plain.stderr, plain.returncode)
        assert list(self.folder.glob("runs/*/main.jsonl"))
        return plain

    def events(self, run="run", process="main"):
        return [json.loads(line) for line in (self.folder / run / f"{process}.jsonl").read_bytes().splitlines()]


def before_and_after(marked):
    """Two programs from one text, in which a line that starts with `- ` is only in the first, and `+ ` the second."""
    lines = dedent(marked).strip("\n").split("\n")
    return ["".join(f"{line[2:]}\n" for line in lines if not line.startswith(other)) for other in "+-"]
