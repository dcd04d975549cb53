"""Warns of a flag that takes one value and was given several, since the parser keeps only the last."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from typer.core import TyperCommand, TyperOption

log = logging.getLogger("pairsmith")


class WarnsOfRepeats(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = list(args)  # The parser empties the list.
        left = super().parse_args(ctx, args)
        values: dict[str, set[str]] = defaultdict(set)
        for name, value in self._single_values(words):
            values[name].add(value)
        for name in values:
            if len(values[name]) > 1:  # The values are not shown, since a URL can hold a key.
                log.warning("Warning: %s was given with different values. All but the last are ignored.", name)
        return left

    def _single_values(self, words: Sequence[str]) -> Iterator[tuple[str, str]]:
        options = {
            flag: option
            for option in self.params
            if isinstance(option, TyperOption) and not option.is_flag
            for flag in option.opts
        }
        remaining = iter(words)
        for word in remaining:
            flag, equals, value = word.partition("=")
            if word == "--":
                return
            if flag not in options:
                continue
            value = value if equals else next(remaining, "")
            if flag == "--set":
                key, _, setting = value.partition("=")
                yield f"--set {key.strip()}", setting
            elif not options[flag].multiple:
                yield flag, value
