"""A check leaves the terminal as it was, and asks the user each question once."""

import json
import os
import subprocess

import pytest
from helpers import NO_SEARCH, PYTHON, wait_until

from rngtrace.keeper import syscalls

termios = pytest.importorskip("termios")
fcntl = pytest.importorskip("fcntl")
watched = pytest.mark.skipif(not syscalls.may_be_watched(), reason="needs ptrace")
SEEDED = "import getpass, os, random, sys, time\nprint(random.Random(0).random())\n"
CHECK = [PYTHON, "-m", "rngtrace", "check", "--json", *NO_SEARCH]


class AtATerminal:
    """A command whose standard input and error are its controlling terminal."""

    def __init__(self, *command, **env):
        self.keyboard, self.device = os.openpty()
        self.modes, self.screen = termios.tcgetattr(self.device), b""
        os.set_blocking(self.keyboard, False)
        self.process = subprocess.Popen(
            command,
            stdin=self.device,
            stderr=self.device,
            stdout=subprocess.PIPE,
            env={**os.environ, "TERM": "xterm", **env},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()
        os.close(self.keyboard)
        os.close(self.device)

    def shows(self, text):
        try:
            self.screen += os.read(self.keyboard, 1 << 16)
        except BlockingIOError:
            pass
        return text in self.screen

    def answer(self, prompt, typed):
        wait_until(lambda: self.shows(prompt))
        os.write(self.keyboard, typed)

    def output(self):
        return self.process.communicate(timeout=40)[0]


@pytest.mark.parametrize("ending", ["its time limit", "a kill"])
def test_the_terminal_is_put_back_after(project, ending):
    project.write(SEEDED + "import tty\ntty.setcbreak(0)\nprint('\\x1b[?25lready', flush=True)\ntime.sleep(60)")
    limit = ["--for", "2s"] if ending == "its time limit" else []
    with AtATerminal(*CHECK, *limit, "--", PYTHON, "program.py") as user:
        wait_until(lambda: user.shows(b"ready"))
        assert termios.tcgetattr(user.device) != user.modes or limit
        if not limit:
            user.process.kill()
        user.output()
        wait_until(lambda: termios.tcgetattr(user.device) == user.modes and user.shows(b"\x1b[?25h"), 10)


QUESTIONS = "input('name? '), getpass.getpass('key? '), print('more? ', file=sys.stderr), sys.stdin.read()"


@pytest.mark.parametrize("no_ptrace", ["0", "1"])
@pytest.mark.parametrize("how", ["command", "function"])
def test_what_was_typed_is_given_to_the_later_runs_and_is_not_stored(project, how, no_ptrace):
    if how == "command":
        project.write(SEEDED + f"print(len(repr(({QUESTIONS}))))")
        command = [*CHECK, "--", PYTHON, "program.py"]
    else:
        function = f"lambda: len(repr(({QUESTIONS}, random.Random(0).random())))"
        project.write(
            f"""
            import getpass, json, random, sys, rngtrace
            sys.stdout = sys.stderr
            print(json.dumps(rngtrace.check({function}).to_dict()), file=sys.__stdout__)
            """
        )
        command = [PYTHON, "program.py"]
    with AtATerminal(*command, RNGTRACE_NO_PTRACE=no_ptrace, PYTHONUNBUFFERED="1") as user:
        user.answer(b"name? ", b"Ada\n")
        user.answer(b"key? ", b"sesame\n")
        user.answer(b"more? ", b"one\ntwo\n\x04")
        report = json.loads(user.output())
    assert (report["verdict"], len(report["runs"])) == ("clean", 2)
    assert not [path for path in project.folder.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()]


@watched
def test_so_is_what_a_shell_script_has_read(project):
    project.write(SEEDED + "print(sys.argv)")
    with AtATerminal(*CHECK, "--", "sh", "-c", f"echo 'name? ' >&2; read name; {PYTHON} program.py $name") as user:
        user.answer(b"name? ", b"Ada\n")
        assert json.loads(user.output())["verdict"] == "clean"
        wait_until(lambda: user.shows(b"Ada") and user.screen.count(b"'Ada']") == 2, 10)
