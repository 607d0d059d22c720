"""The `vog` command. Each module of this package adds its commands in `register`."""

import argparse
import importlib
import json
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from vog.custom import trusting
from vog.errors import UserError
from vog.files import refuse_windows

GROUPS = {
    "data": "make, describe and check stores",
    "roles": "label semantic roles; train and score labellers",
}
_OPEN_CODE = {"eval", "report", "compare", "ground", "index", "search", "data from-videos"}


class _Parser(argparse.ArgumentParser):
    """Takes `key.sub=value` words from anywhere on the line, unless they are an option's value."""

    takes_overrides = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.takes_overrides:
            return super().parse_known_args(args, namespace)
        valued = {flag for action in self._actions if action.nargs != 0 for flag in action.option_strings}
        overrides: list[str] = []
        rest: list[str] = []
        for previous, word in zip(["", *args], args, strict=False):
            is_override = re.match(r"\w[\w.]*=", word) and previous not in valued
            (overrides if is_override else rest).append(word)
        parsed, unknown = super().parse_known_args(rest, namespace)
        parsed.overrides = overrides
        return parsed, unknown


class Commands:
    def __init__(self) -> None:
        self.parser = _Parser(prog="vog", description="Video object grounding with semantic roles.")
        self._groups = {"": self.parser.add_subparsers(required=True, metavar="COMMAND")}

    def add(
        self,
        name: str,
        *,
        help: str,
        example: str,
        run: Callable[[argparse.Namespace], tuple[Any, str]],
        overrides: bool = False,
    ) -> argparse.ArgumentParser:
        """Add `vog NAME`. `run` returns what is printed with `--json`, and what is printed without."""
        group, _, leaf = name.rpartition(" ")
        if group not in self._groups:
            parent = self._groups[""].add_parser(group, help=GROUPS[group], description=GROUPS[group])
            self._groups[group] = parent.add_subparsers(required=True, metavar="COMMAND")
        settings = "Words of the form key.sub=value change settings.\n\n" if overrides else ""
        parser = self._groups[group].add_parser(
            leaf,
            help=help,
            description=help,
            epilog=f"{settings}example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.takes_overrides = overrides
        parser.add_argument("--json", action="store_true", help="print one JSON document")
        if name in _OPEN_CODE:
            parser.add_argument(
                "--trust-code", action="store_true", help="run the code that a run or store holds"
            )
        parser.set_defaults(_command=run, trust_code=False)
        return parser


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keep stdout for the result, whatever libraries and child processes print."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def build_parser() -> argparse.ArgumentParser:
    commands = Commands()
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}").register(commands)
    return commands.parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_parser()
    args = parser.parse_args(argv)
    try:
        refuse_windows()
        with _stdout_to_stderr(), trusting(args.trust_code):
            document, text = args._command(args)
    except UserError as error:
        parser.exit(2, f"vog: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "vog: interrupted\n")
    encoding = sys.stdout.encoding or "utf-8"  # a result is not lost to a terminal that lacks a letter
    text = json.dumps(document) if args.json else text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(text, flush=True)
    except BrokenPipeError:  # `| head`. Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        parser.exit(141)
