"""Rewrites the options in an error message as flags: `invalid="last"` becomes `--invalid last`."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..engine.options import JobOptions, Option, kinds

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_LITERAL = (
    rf"{_STRING}|\[(?:{_STRING}|[^\]\"'])*\]|\{{(?:{_STRING}|[^}}\"'])*\}}|True\b|False\b|-?\d+(?:\.\d+)?"
)
#: A value from the data, which may have quotes of its own; a value from the user; and a path or a URL.
_USERS_TEXT = r"""(?<![^\s(\[])"(?:(?!\. Use ).)*?"(?=[.,:;)]?(?:\s|$))|(?<!\w)'[^']*'|[^\s"'=]*/\S*"""
#: An option whose name is an everyday word counts only where it is surely the option.
_WORD_AS_OPTION = (
    r"^{0}(?= cannot be | must | is )|(?:(?<=[Gg]ive )|(?<=[Uu]se )|(?<=, and )){0}(?= for | to | is |[.,])"
)
_NOT_EVERYDAY = ("dtypes",)


def with_flags(message: str, options: Iterable[Option[Any, Any]] = (), given: Iterable[object] = ()) -> str:
    """`options` are the command's. Text in quotes, paths and the `given` arguments stay as they are."""
    known = JobOptions.definitions | {option.name: option for option in options}
    coined = "|".join(name for name in known if "_" in name or name in _NOT_EVERYDAY)
    everyday = f"(?:{'|'.join(known)})"
    # A path may have spaces, so only the argument itself shows where it ends.
    arguments = sorted((text for text in _strings(given) if " " in text), key=len, reverse=True)
    token = re.compile(
        "|".join(
            [
                *map(re.escape, arguments),
                rf"(?<![\w/.-])(?P<name>{everyday})=(?P<value>{_LITERAL})(?![\w/])",
                _USERS_TEXT,
                rf"(?<![\w.-])(?P<bare>{coined}|{_WORD_AS_OPTION.format(everyday)})(?![\w=-]|\.\w)",
            ]
        )
    )

    def rewrite(match: re.Match[str]) -> str:
        if match["bare"]:
            option = known[match["bare"]]
            return option.flag if option.kw_only else option.metavar or option.name.upper()
        if match["name"]:
            return _setting(known[match["name"]], match["value"])
        return match[0]

    return token.sub(rewrite, message)


def _strings(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | dict):
            yield from _strings(value)


def _setting(option: Option[Any, Any], literal: str) -> str:
    """The words that give an option this value at a shell."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            value = ast.literal_eval(literal)
    except (SyntaxError, ValueError):
        return f"{option.flag} {literal}"
    if isinstance(value, bool):
        return option.flag if value else f"--no-{option.flag.removeprefix('--')}"
    if isinstance(value, Mapping):
        words = [f"{name}={setting}" for name, setting in value.items()]
    elif isinstance(value, list):
        words = list(map(str, value))
    else:
        words = [str(value)]
    if isinstance(option, kinds.OneOrMore):
        return " ".join([option.flag, *map(_shell_word, words)])
    return " ".join(_flag_with(option.flag, word) for word in words)


def _flag_with(flag: str, word: str) -> str:
    # A word that starts with a dash would be taken for the next flag.
    separator = "=" if word.startswith("-") else " "
    return f"{flag}{separator}{_shell_word(word)}"


def _shell_word(word: str) -> str:
    if word == "\t":
        return r"'\t'"
    if not word.isprintable():
        return "$'" + word.encode("unicode_escape").decode().replace("'", r"\'") + "'"
    if word == "'":
        return '"\'"'
    # A sentence's own comma or full stop may follow.
    return f"'{word}'" if word in (",", ".", ":") else shlex.quote(word)
