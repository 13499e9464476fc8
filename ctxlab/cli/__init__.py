"""The command line: a thin shell over the functions that notebooks call."""

import sys

import typer

from ctxlab.cli import (
    attribution,
    audit,
    claims,
    compare,
    conversation,
    data,
    fanout,
    lab,
    position,
    replay,
    reuse,
    rot,
    tune,
)
from ctxlab.core import CtxlabError

app = typer.Typer(
    help="Measure what a prompt's layout does to the answer, the attention and the cache bill.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    position.demo,
    lab.lab,
    position.position,
    rot.rot,
    rot.dilution,
    attribution.attribution,
    compare.compare,
    conversation.conversation,
    fanout.fanout,
    claims.claims,
    claims.ledger,
    tune.tune,
    replay.replay,
    reuse.reuse,
    reuse.blend,
    audit.audit,
    data.data,
):
    app.command()(command)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except CtxlabError as error:
        sys.exit(f"Error: {error}")
