"""Find the program's own seed, such as `args.seed`, in a form that can be written at a given place."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rngtrace.format.events import Origin
from rngtrace.mending.program import UserCall, UserCode, is_none
from rngtrace.mending.scopes import (
    binding_of,
    class_around,
    home_of,
    is_the_main_part,
    names_in,
    parameters_of,
    scopes_around,
)
from rngtrace.mending.script import Edit, Script
from rngtrace.model import blame
from rngtrace.model.trace import Stream
from rngtrace.usercode.syntax import name_of

NEW_SEED = "42"  # for a program that has none. It is not 0, which `if seed:` takes for none
_SEED = re.compile(r"(?i)(?:\w*seed(?:_?(?:val|value|num|number))?|random_state)")
_SETTINGS = re.compile(r"(?i)(?:\w+_)?(?:cfg|conf|config|args|opts?|options|h?params|settings|flags)")


class GivenSeed(NamedTuple):
    """The calls by which the user's code has given a stream a stable seed, each with that argument."""

    stream: Stream
    calls: list[tuple[UserCall, ast.expr]]  # the innermost first


def last_name(node: ast.AST) -> str:
    """Return the `seed` of `args.seed` or `config["seed"]`."""
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return str(node.slice.value)
    return node.arg if isinstance(node, ast.arg) else "" if isinstance(node, ast.Call) else name_of(node)


def names_a_seed(name: str | None) -> bool:
    return bool(name and _SEED.fullmatch(name))


def seed_argument(call: UserCall, stream: Stream) -> ast.expr | None:
    node, name = call.node, name_of(call.node)
    by_keyword = (each.value for each in node.keywords if names_a_seed(each.arg))
    comes_first = name in stream.profile.spelling.seeded_by or "seed" in name.lower()
    return next(by_keyword, node.args[0] if node.args and comes_first else None)


@lru_cache(4)
def seedings_in(program: UserCode) -> list[GivenSeed]:
    """Return one for each call chain, in the order of time."""
    found: dict[object, GivenSeed] = {}
    for stream in program.trace.streams:
        key = stream.process, stream.stack_id
        if key not in found and stream.source is Origin.SEED and not stream.parent and stream not in program.varying:
            calls = program.calls_in(blame.own_frames(stream.stack), stream.profile.spelling.seeded_by)
            given = [(call, argument) for call in calls if (argument := seed_argument(call, stream))]
            found[key] = GivenSeed(stream, given)
    return [each for each in found.values() if each.calls]


def _is_a_seed_variable(script: Script, node: ast.AST) -> bool:
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.arg) or not names_a_seed(last_name(node)):
        return False
    parent = script.parent(node)
    is_called = isinstance(parent, ast.Call) and parent.func is node
    return not is_called and not any(isinstance(each, ast.Call) for each in ast.walk(node))


def _seed_options(script: Script) -> Iterator[tuple[ast.Call, str]]:
    """Yield each `add_argument` for a seed, with the attribute that it sets."""
    for call in (each for each in script.all(ast.Call) if name_of(each) == "add_argument"):
        names = (str(each.value).lstrip("-").replace("-", "_") for each in call.args if isinstance(each, ast.Constant))
        yield from ((call, name) for name in names if names_a_seed(name))


def _seed_fields(script: Script) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield the seeds that classes declare, as a dataclass does, each with its default."""
    for statement in (each for owner in script.all(ast.ClassDef) for each in owner.body):
        if isinstance(statement, ast.AnnAssign) and names_a_seed(name := last_name(statement.target)):
            yield name, statement.value


def _ways_into_settings(script: Script) -> Iterator[str]:
    """Yield the likes of `.seed` and `["seed"]`, as a script declares them."""
    yield from (f".{name}" for _, name in _seed_options(script))
    yield from (f".{name}" for name, _ in _seed_fields(script))
    keys = (str(key.value) for table in script.all(ast.Dict) for key in table.keys if isinstance(key, ast.Constant))
    yield from (f'["{key}"]' for key in keys if names_a_seed(key))


def _in_settings_at_hand(program: UserCode, script: Script, node: ast.AST) -> Iterator[str]:
    """Yield guesses such as `cfg.seed`, where a function is given settings. A run will show whether they have one."""
    ways = [way for each in program.scripts.values() for way in _ways_into_settings(each)]
    function, owner = script.function_around(node), class_around(script, node)
    holders = parameters_of(function) if function else []
    if owner and function and function.name != "__init__":
        holders += (script.text_of(each) for each in ast.walk(owner) if isinstance(each, ast.Attribute))
    for holder in (each for each in holders if _SETTINGS.fullmatch(each.removeprefix("self."))):
        yield from (holder + way for way in ways)


def _settings_in(program: UserCode, script: Script) -> Iterator[str]:
    """Yield the seeds among the program's settings, which it may never have read."""
    options = [name for each in program.scripts.values() for _, name in _seed_options(each)]
    for statement in script.all(ast.Assign):
        holder, value = script.text_of(statement.targets[0]), statement.value
        if isinstance(value, ast.Dict):
            keys = (key for key in value.keys if isinstance(key, ast.Constant) and names_a_seed(str(key.value)))
            yield from (f"{holder}[{script.text_of(key)}]" for key in keys)
        elif isinstance(value, ast.Call) and re.search(r"(?:parse|get)_(?:args|arguments|options)", name_of(value)):
            yield from (f"{holder}.{name}" for name in options if holder.isidentifier())


@lru_cache(16)
def _mentions(program: UserCode, script: Script) -> dict[str, list[ast.AST]]:
    """Return each way in which a script speaks of a seed, with the places."""
    found: dict[str, list[ast.AST]] = {text: [] for text in _settings_in(program, script)}
    for node in (node for node in script.nodes if _is_a_seed_variable(script, node)):
        found.setdefault(node.arg if isinstance(node, ast.arg) else script.text_of(node), []).append(node)
    return found


def _is_none_there(script: Script, text: str, node: ast.AST) -> bool:
    """Return whether the place is where the program makes up for a seed that it was not given."""
    for outer in script.around(node):
        if isinstance(outer, ast.BoolOp | ast.IfExp) and text in script.text_of(outer):
            return True
        if isinstance(outer, ast.If) and any(node in ast.walk(each) for each in outer.body):
            if re.match(rf"not {re.escape(text)}|{re.escape(text)} (?:is None|==|<)", script.text_of(outer.test)):
                return True
        elif isinstance(outer, ast.If) and text in script.text_of(outer.test):
            return True
    return False


def _is_set_only_in_main(script: Script, name: str, node: ast.AST) -> bool:
    """Return whether a function would lack this variable in a worker that is spawned, and so imports the script."""
    binding = binding_of(script, name, node)
    if not (binding and script.function_around(node)) or script.function_around(binding):
        return False
    return any(map(is_the_main_part, script.around(binding)))


def _can_be_read(script: Script, text: str, mentions: list[ast.AST], node: ast.AST) -> bool:
    names = names_in(ast.parse(f"({text})"))
    if "self" in names and not any(class_around(script, each) is class_around(script, node) for each in mentions):
        return False
    return all(binding_of(script, name, node) for name in names) and not _is_none_there(script, text, node)


def _used_as_seeds(program: UserCode, script: Script, node: ast.AST) -> Iterator[str]:
    """Yield the variables that a run has shown to be seeds, whatever they are called."""
    for call, argument in (each for seeding in seedings_in(program) for each in seeding.calls):
        if call.script is script and isinstance(argument, ast.Name | ast.Attribute | ast.Subscript):
            names = names_in(argument) - {"self"}
            if all(home_of(script, name, argument) is home_of(script, name, node) for name in names):
                if _can_be_read(script, script.text_of(argument), [argument], node):
                    yield script.text_of(argument)


def named_seeds(program: UserCode, script: Script, node: ast.AST, in_a_worker: bool = False) -> list[str]:
    """Return the seeds that can be read at a node: those that are called just that first, and then the nearest."""
    scopes, used = scopes_around(script, node), list(_used_as_seeds(program, script, node))
    mentioned = (each for other in (script, *program.scripts.values()) for each in _mentions(program, other).items())
    texts = [*used, *(text for text, places in mentioned if _can_be_read(script, text, places, node))]
    texts += _in_settings_at_hand(program, script, node)
    if in_a_worker:
        names = {text: names_in(ast.parse(f"({text})")) for text in texts}
        texts = [text for text in texts if not any(_is_set_only_in_main(script, name, node) for name in names[text])]

    def rank(text: str) -> tuple[bool, int]:
        expression = ast.parse(f"({text})", mode="eval").body
        homes = (home_of(script, name, node) for name in names_in(expression))
        distance = min((scopes.index(home) for home in homes if home), default=0)
        return last_name(expression).lower() != "seed", distance

    return sorted(dict.fromkeys(texts), key=rank)


def constant_seed(program: UserCode) -> str | None:
    """Return the number to write where no seed has a name. There is none if the program's seed is a setting."""
    constants = []
    for script in program.scripts.values():
        defaults = [UserCall(script, call).keyword("default") for call, _ in _seed_options(script)]
        if any(each and not is_none(each) for each in (*defaults, *(value for _, value in _seed_fields(script)))):
            return None
    for seeding in seedings_in(program):
        given = [call.script.text_of(argument) for call, argument in seeding.calls if not names_in(argument)]
        if not given:
            return None
        constants += [text for text in given if text.isdigit()]
    return constants[0] if constants else NEW_SEED


def _unset_seeds(script: Script) -> Iterator[Edit]:
    for call, _ in _seed_options(script):
        yield from filter(None, [UserCall(script, call).passing("default", NEW_SEED)])
    for node in script.nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and not script.function_around(node):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if is_none(node.value) and names_a_seed(last_name(target)):
                yield script.replace(node.value, NEW_SEED)
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant) and names_a_seed(str(key.value)) and is_none(value):
                    yield script.replace(value, NEW_SEED)


def setting_the_seed(program: UserCode) -> Edit | None:
    """Return the edit that gives the program's seed a value, if that is a setting which was left as None."""
    if constant_seed(program) is None:
        return None
    return next((edit for script in program.scripts.values() for edit in _unset_seeds(script)), None)
