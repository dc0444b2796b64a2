"""Puts live names into a request. Pure: `spell` says what each name becomes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from pydantic import TypeAdapter, ValidationError

from idledger.api.honcho.routes import PATH_NAMES, Filter, Keys, Noun, Route, Shape

Spell = Callable[[Noun, str], str]

_LOGICAL = ("AND", "OR", "NOT")
_WHOLE_NAME_OPERATORS = ("in", "ne")
"""The others, such as `contains` and `gt`, ask about spelling, so they see live names only."""
_WILDCARD = "*"
_DEEPEST_FILTER = 8
"""Honcho refuses a filter that is nested less deeply than this."""

_SETTING = TypeAdapter[bool | None](bool | None)
_STRICTEST_FIRST = (False, None, True)


class Naming(NamedTuple):
    """The parts of a request that can hold names."""

    parameters: dict[str, str]
    query: str
    body: Any


def rewrite(route: Route, naming: Naming, spell: Spell) -> Naming:
    """A part in which nothing changes comes back as the same object."""
    return Naming(
        in_json(PATH_NAMES, naming.parameters, spell),
        _in_query(route.query, naming.query, spell),
        naming.body if route.body is None else in_json(route.body, naming.body, spell),
    )


def in_json(shape: Shape, value: Any, spell: Spell) -> Any:
    """What does not have the expected shape is left for Honcho to refuse."""
    if not isinstance(value, list):
        return _in_element(shape, value, spell)
    return _kept(value, [_in_element(shape, element, spell) for element in value])


def _in_element(shape: Shape, value: Any, spell: Spell) -> Any:
    if isinstance(shape, str):
        return spell(shape, value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        return value
    if isinstance(shape, Keys):
        return _in_keys(value, spell)
    if isinstance(shape, Filter):
        return _in_filter(shape.columns, value, spell, _DEEPEST_FILTER)
    changed = {key: in_json(shape[key], value[key], spell) for key in shape if key in value}
    return _kept(value, value | changed)


def _kept(old: Any, new: Any) -> Any:
    if new == old:
        return old
    # Two names of one entity would otherwise be listed twice.
    names = isinstance(new, list) and all(isinstance(element, str) for element in new)
    return list(dict.fromkeys(new)) if names else new


def _in_query(nouns: Mapping[str, Noun], query: str, spell: Spell) -> str:
    if not nouns or not query:
        return query
    pairs = parse_qsl(query, keep_blank_values=True)
    live = [(key, spell(nouns[key], text) if key in nouns else text) for key, text in pairs]
    return query if live == pairs else urlencode(live)


def _in_filter(columns: Mapping[str, Noun], conditions: Any, spell: Spell, depth: int) -> Any:
    if not isinstance(conditions, dict) or not depth:
        return conditions

    def unless_wildcard(noun: Noun, text: str) -> str:
        return text if text == _WILDCARD else spell(noun, text)

    live = dict(conditions)
    for key, value in conditions.items():
        if key in _LOGICAL and isinstance(value, list):
            live[key] = [_in_filter(columns, each, spell, depth - 1) for each in value]
        elif key in columns:
            operators = dict.fromkeys(_WHOLE_NAME_OPERATORS, columns[key])
            shape = operators if isinstance(value, dict) else columns[key]
            live[key] = in_json(shape, value, unless_wildcard)
    return _kept(conditions, live)


def _in_keys(peers: dict[str, Any], spell: Spell) -> Any:
    live: dict[str, Any] = {}
    for text, settings in peers.items():
        name = spell("peer", text)
        live[name] = _stricter(live[name], settings) if name in live else settings
    return _kept(peers, live)


def _stricter(one: Any, other: Any) -> Any:
    """The settings for a peer that is named twice: nobody observes whom either ruled out."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return other if isinstance(one, dict) else one
    combined = one | other
    for key in combined.keys() & {"observe_me", "observe_others"}:
        combined[key] = min(one.get(key), other.get(key), key=_laxity)
    return combined


def _laxity(setting: Any) -> int:
    with suppress(ValidationError):
        return _STRICTEST_FIRST.index(_SETTING.validate_python(setting))
    return -1  # It wins, and Honcho refuses it.
