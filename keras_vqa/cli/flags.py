"""The library's messages name Python arguments. Here they become the command's flags."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

_FLAGS_NAMED_OTHERWISE = {
    "choices": "--choice",
    "columns": "--column",
    "space": "--vary",
    "validation": "--val",
}
_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]+))?`")
_PAIR = re.compile(r"""([\w.]+)["']?: ["']?([^,"'}]*)""")


def flag_wording(parameters: Iterable[Any]) -> Callable[[str], str]:
    """A function that rewords a message for the command that has these parameters.

    It turns `images` into --images, `overwrite=True` into --overwrite, `split="test"` into
    --split test, and `columns={"answer": NAME}` into --column answer=NAME. Other names stay.
    """
    flags = {each.name: each.opts[0] for each in parameters if each.opts[0].startswith("--")}
    flags |= {name: flag for name, flag in _FLAGS_NAMED_OTHERWISE.items() if flag in flags.values()}
    flags.setdefault("name", "--name")  # Other commands tell how to run `import-features`.

    def as_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags or match[0] == "`name`":
            return match[0]
        flag = "--set" if name == "settings" and value else flags[name]
        if value in (None, "True", "..."):
            return flag
        if value.startswith("{"):
            pairs = (shlex.quote("=".join(pair)) for pair in _PAIR.findall(value))
            return " ".join(f"{flag} {pair}" for pair in pairs) or flag
        return f"{flag} " + value.strip("\"'")

    return lambda message: _ARGUMENT.sub(as_flag, message)
