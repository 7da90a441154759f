import pytest

from rngtrace.record.hints import read_hints

SHAPES = [
    "while time.time() < end:\n    timed()\nfree()",
    "while time.time() < end:\n    for _ in x:\n        timed()\nfor _ in x:\n    free()",
    "while time.time() < end:\n    if x:\n        timed()\nfree()",
    "for _ in x:\n    free()\n    if time.time() - last > 1:\n        timed()\nfree()",
    "for _ in x:\n    if time.time() - last > 1:\n        timed()\n    free()",
    "for _ in x:\n    timed()\n    if time.time() > end:\n        break\nfor _ in x:\n    free()",
    "while True:\n    now = time.monotonic()\n    if now > end:\n        break\n    timed()\nfree()",
    "start = time.time()\nwhile self.time < 9:\n    free()\nprint(time.time() - start)",
    "while (\n    x\n    and time.time() < end\n):\n    timed()\nfree()",
]


@pytest.mark.parametrize("source", SHAPES)
def test_what_a_time_check_guards(project, source):
    hints = read_hints(compile(source, str(project.write(source)), "exec"))
    lines = list(enumerate(source.splitlines(), 1))
    guarded = [number for number, text in lines if ("timed" in text or "free" in text) and hints.timer_at(number)]
    assert guarded == [number for number, text in lines if "timed" in text]
