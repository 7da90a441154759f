"""What a value looks like, going by its unit or its label. That only proposes: `noise.py` decides."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.tokens import SLOT, Form, Token
from rngtrace.usercode.evaluation import words_of

_CORES = os.cpu_count() or 1
_BY_WORD = {
    **dict.fromkeys(
        "time wall wallclock tottime cumtime percall times timer timers timing elapsed duration dur took runtime walltime "
        "seconds secs sec ms dt latency eta remaining perf".split(),
        NoiseKind.TIMINGS,
    ),
    **dict.fromkeys(("fps", "sps", "throughput", "speed"), NoiseKind.RATES),
    **dict.fromkeys(("rss", "memory", "mem", "ram", "vmrss", "vmhwm", "maxrss"), NoiseKind.MEMORY_USE),
    **dict.fromkeys(("timestamp", "date", "finish", "finishes", "until", "expected", "ends"), NoiseKind.DATES),
    **dict.fromkeys(("pid", "port", "localhost", "hostname", "ip"), NoiseKind.IDENTIFIERS),
}
_BY_FORM = {
    Form.RATE: NoiseKind.RATES,
    Form.SIZE: NoiseKind.MEMORY_USE,
    Form.DURATION: NoiseKind.TIMINGS,
    Form.CLOCK_FACE: NoiseKind.TIMINGS,
}
_COUNTED = {"step", "steps", "limit", "horizon"}  # `time_step` is no duration
_WRAPPING = re.compile(rf"\b(?:array|tensor|(?:\w+\.)?float)\b|\(\w{{1,7}}\)|/(?={SLOT})")
_LABEL = re.compile(r"([A-Za-z][\w/]*(?: [A-Za-z_]+){0,2})[^A-Za-z]*$")
_HOST = re.compile(rf"(?:{SLOT}{{2}}|\]):$")
_ID_LABEL = re.compile(r"(?i)(?:/[\w.-]*|(?:id|name|run|job|session)\W{0,4})$")
_RATIO = re.compile(
    rf"(?i)%|{SLOT}[x\N{{MULTIPLICATION SIGN}}](?![a-z])|speed.?up|ratio|percent|pct|share|frac|faster|slower|util|relative"
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def kind_of_name(label: str) -> NoiseKind | None:
    """Return the kind of noise that a name such as `fit_time` suggests."""
    words = words_of(label)
    if re.search(r"(per[_ ]|/)s(ec|econd)?\b", label):
        return NoiseKind.RATES
    kind = next((_BY_WORD[word] for word in reversed(words) if word in _BY_WORD), None)
    return None if kind is NoiseKind.TIMINGS and words[-1] in _COUNTED and "per" not in words else kind


@lru_cache(256)
def labels_in(shape: str) -> list[NoiseKind | None]:
    """Return, for each value in a line, what the words before it suggest."""
    kinds: list[NoiseKind | None] = []
    before = ""
    for piece in shape.split(SLOT)[:-1]:
        before = (before + piece)[-80:]
        label = _LABEL.search(_WRAPPING.sub("", piece[-80:]))
        if _HOST.search(before):
            kinds.append(NoiseKind.IDENTIFIERS)
        else:  # the values of a list share its label
            kinds.append(kind_of_name(label[1]) if label else kinds[-1] if kinds else None)
        before += SLOT
    return kinds


def looks_like(token: Token, label: NoiseKind | None, run_seconds: float) -> NoiseKind | None:
    """Return the kind of noise that it may be. A duration can't be longer than the run, summed over the cores."""
    kind = _BY_FORM.get(token.form, label)
    if token.form is Form.CLOCK_FACE and label in (NoiseKind.TIMINGS, NoiseKind.DATES):  # it may lie ahead
        return kind
    is_too_long = kind is NoiseKind.TIMINGS and token.seconds > (run_seconds + 0.05) * _CORES
    return None if is_too_long else kind


def speaks_of_a_ratio(words: str) -> bool:
    return bool(_RATIO.search(words))


def look_like_names(before: str, words: list[str]) -> bool:
    """Return whether these words, one from each run, look like names that were made up at random."""
    if all(map(_UUID.fullmatch, words)):
        return "-" in words[0] or all(word[12] == "4" for word in words)  # a digest has no version
    is_scrambled = any(re.search(r"\d[a-zA-Z]+\d|[a-zA-Z]\d+[a-zA-Z]", word) for word in words)
    return (
        is_scrambled and len(set(map(len, words))) == 1 and len(words[0]) >= 5 and bool(_ID_LABEL.search(before[-60:]))
    )
