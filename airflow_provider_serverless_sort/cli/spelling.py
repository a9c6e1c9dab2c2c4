"""The engine's messages suggest Python arguments. At a shell, the remedy is a flag."""

import re
import shlex

_TEXT = "compression|decimal|delimiter|encoding|escape|format|invalid|on_empty|output_format"
_SETTING = re.compile(rf'(?<![\w"/])({_TEXT})="([^"]*)"')
_DTYPE = re.compile(r'dtypes=\{"([^"]*)": "([^"]*)"\}')


def with_flags(message: str) -> str:
    message = _DTYPE.sub(lambda match: "--dtype " + shlex.quote(f"{match[1]}={match[2]}"), message)
    message = _SETTING.sub(lambda match: f"--{match[1].replace('_', '-')} {shlex.quote(match[2])}", message)
    return message.replace("header=False", "--no-header").replace("header=True", "--header")
