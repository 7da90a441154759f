"""Which observations are compared with which."""

import pytest

from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.pairings import by_name, first_difference, in_any_order, in_order, resumed_tails, without_twins


def letters(text):
    return Timeline.of_lines(list(text))


def shown(pair):
    return pair and tuple(each and f"{each.text}{each.step}" for each in pair)


@pytest.mark.parametrize(
    ("first", "second", "pairs"),
    [
        ("", "", []),
        ("abc", "abc", []),
        ("abcd", "axcy", [("b2", "x2"), ("d4", "y4")]),
        ("abcd", "ab", [("c3", None)]),
        ("x", "abc", [("x1", "a1"), (None, "b2")]),
    ],
)
def test_in_order(first, second, pairs):
    assert list(map(shown, in_order(letters(first), letters(second)))) == pairs


@pytest.mark.parametrize(
    ("totals", "pair"), [("xy", ("c3", "c3")), ("xx", None), (("x", None), None), ((None, "y"), None)]
)
def test_a_total_that_differs_is_put_down_to_the_last_step(totals, pair):
    assert shown(first_difference(*(Timeline("abc", letters("abc").observation, total) for total in totals))) == pair


@pytest.mark.parametrize(
    ("first", "second", "pair"),
    [("abca", "caab", None), ("abc", "cxa", ("b2", "x2")), ("aab", "ba", ("a2", None)), ("a", "aa", (None, "a2"))],
)
def test_in_any_order(first, second, pair):
    assert shown(first_difference(letters(first), letters(second), in_any_order)) == pair


def test_twins_have_one_key_and_pass_the_test():
    def key(observation, run):
        return observation.text.upper() if run else observation.text

    rest = without_twins(letters("AB"), letters("bac"), key, lambda one, other: (one.text, other.text) == ("A", "a"))
    assert list(map(shown, rest)) == [("B2",), ("b1", "c3")]


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, None),
        ({"a": 1, "b": 2}, {"b": 1, "a": 1}, ("b", "b")),
        ({"x10": 1, "x9": 2}, {"y1": 2, "y2": 1}, None),
        ({"x": 1}, {"y": 2}, ("x", "y")),
        ({"a": 1}, {"a": 2, "b": 1}, (None, "b")),
        ({"a": 1, "b": 1}, {"a": 2}, ("b", None)),
    ],
)
def test_by_name(first, second, names):
    files = (Timeline.of(*(Observation(*file) for file in run.items())) for run in (first, second))
    pair = first_difference(*files, by_name)
    assert (pair and tuple(each and each.name for each in pair)) == names


@pytest.mark.parametrize(
    ("done", "resumed", "tails"),
    [
        (2, "cde", ("cde", "cde")),
        (3, "xde", ("de", "de")),
        (2, "e", ("e", "e")),
        (5, "xde", ("cde", "xde")),
        (2, "", ("", "")),
    ],
)
def test_a_resumed_run_is_lined_up_by_its_end(done, resumed, tails):
    whole, rest = resumed_tails(letters("abcde"), done, letters(resumed))
    assert ("".join(whole.digests), "".join(rest.digests)) == tails
    assert [each.step for each in whole] == list(range(6 - len(whole), 6))


def test_an_equality_lets_a_pair_pass_but_no_missing_partner():
    def same_letter(one, other):
        return one.text == other.text.lower()

    assert shown(first_difference(letters("abc"), letters("Axc"), in_order, same_letter)) == ("b2", "x2")
    assert shown(first_difference(letters("ab"), letters("A"), in_order, same_letter)) == ("b2", None)
