"""Rewrites the Python arguments in an error message, such as `invalid="last"`, as flags."""

import re
import shlex

from ..engine.options import JobOptions, kinds

_TEXT = "|".join(name for name, option in JobOptions.definitions.items() if isinstance(option, kinds.Text))
_SETTING = re.compile(rf'(?<![\w"/])({_TEXT})="([^"]*)"')
_DTYPE = re.compile(r'dtypes=\{"([^"]*)": "([^"]*)"\}')


def with_flags(message: str) -> str:
    message = _DTYPE.sub(lambda match: "--dtype " + shlex.quote(f"{match[1]}={match[2]}"), message)
    message = _SETTING.sub(lambda match: f"--{match[1].replace('_', '-')} {shlex.quote(match[2])}", message)
    return message.replace("header=False", "--no-header").replace("header=True", "--header")
