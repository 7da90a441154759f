"""Random trees of files and random changes to them, for the tests that find a tree as it was.

As a program: trees.py SEED ENDING FOLDER...  It changes the folders, and ends at a random moment in that way.
"""

import os
import random
import shutil
import signal
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path

NAMES = ["a", "b", "c", "d e", "é"]


def plant(rng, *roots):
    for root in roots:
        for folder in (root, root / "a", root / "a" / "b", root / "b"):
            folder.mkdir(exist_ok=True)
            for name in NAMES[2:]:
                (folder / name).write_bytes(rng.randbytes(rng.randrange(200)))
                (folder / name).chmod(rng.choice([0o644, 0o600, 0o755]))
        os.link(root / "c", root / "b" / "a")
        os.symlink("../c", root / "a" / "a")
    os.symlink(roots[-1] / "a", roots[0] / "b" / "b")
    for number, path in enumerate(path for root in roots for path in root.rglob("*")):
        os.utime(path, ns=(0, 10**18 + number), follow_symlinks=False)


def snapshot(*roots):
    """For each path: its mode, its time and what it holds. A root's own time is left out."""
    found = {}
    for root in roots:
        for parent, folders, files in os.walk(root):
            folders[:] = [name for name in folders if name != ".rngtrace"]
            for path in (Path(parent, name) for name in (*folders, *files)):
                if not os.path.lexists(path):  # its folder may not be entered
                    continue
                status = path.lstat()
                content = path.read_bytes() if stat.S_ISREG(status.st_mode) else path.is_symlink() and os.readlink(path)
                found[str(path)] = stat.filemode(status.st_mode), status.st_mtime_ns, content
    return found


def random_path(rng, roots):
    return os.path.join(rng.choice(roots), *rng.choices(NAMES, [4, 4, 2, 1, 1], k=rng.choice([1, 1, 2, 2, 3])))


def write(path, mode, data):
    with open(path, mode) as file:
        file.write(data)


def change(rng, roots):
    """Make one change, which may well fail."""
    path, other, data = random_path(rng, roots), random_path(rng, roots), rng.randbytes(rng.randrange(100))
    mode = rng.choice([0o700, 0o755, 0o500, 0o400, 0o644])
    operations = [
        lambda: write(path, "wb", data),
        lambda: write(path, "wb", data),
        lambda: write(path, "ab", data),
        lambda: write(path, "r+b", data),
        lambda: write(path, "xb", data),
        lambda: os.truncate(path, len(data)),
        lambda: os.replace(path, other),
        lambda: os.replace(path, other),
        lambda: os.remove(path),
        lambda: os.rmdir(path),
        lambda: shutil.rmtree(path),
        lambda: os.makedirs(path),
        lambda: os.link(path, other, follow_symlinks=False),
        lambda: os.symlink(other, path),
        lambda: os.chmod(path, mode),
        lambda: os.utime(path, (len(data), len(data))),
    ]
    with suppress(OSError):
        rng.choice(operations)()


def main(seed, ending, *roots):
    rng = random.Random(seed)
    for _ in range(rng.randrange(60, 200)):
        change(rng, roots)
    with open(os.path.join(roots[0], "half written"), "wb", buffering=0) as file:
        file.write(b"half")
        if ending == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif ending != "exit":  # the test ends it, in the middle of more changes
            print("ready", flush=True)
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                change(rng, roots)


if __name__ == "__main__":
    main(*sys.argv[1:])
