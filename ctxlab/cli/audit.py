"""`ctxlab audit`: a thin shell over `ctxlab.caching.audit`."""

import json as json_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxlab.core import InputError

if TYPE_CHECKING:
    from ctxlab.caching.audit import Audit

_RATES = "INPUT,OUTPUT,READ,WRITE_5M,WRITE_1H"


def audit(
    log: Annotated[
        list[Path], typer.Argument(help='JSONL: each line a Messages request body, or {"time", "request", "usage"}.')
    ],
    json: Annotated[bool, typer.Option("--json", help="Print every request as JSON.")] = False,
    what_if: Annotated[
        bool, typer.Option("--what-if", help="Also replay the log with other layouts, lifetimes and traffic rates.")
    ] = False,
    minimum: Annotated[
        list[str] | None, typer.Option(metavar="MODEL=TOKENS", help="A model's cache minimum. May be repeated.")
    ] = None,
    price: Annotated[
        str | None, typer.Option(metavar="RATES", help=f"Dollars per million tokens, for all models: {_RATES}.")
    ] = None,
) -> None:
    """Find why logged requests missed the prompt cache, and what each cause cost. Nothing is sent anywhere."""
    from ctxlab.caching.audit import audit as audit_log
    from ctxlab.caching.audit import collector_paused
    from ctxlab.caching.prices import Price
    from ctxlab.caching.rules import RULES

    rules = RULES
    for setting in minimum or ():
        model, _, tokens = setting.partition("=")
        if not model or not tokens.isdecimal():
            raise InputError(f"--minimum is {setting!r}; write it as MODEL=TOKENS, such as claude-opus-5-6=512.")
        rules = rules.with_minimum(model, int(tokens))
    with collector_paused():
        _show(audit_log(log, rules=rules, price=None if price is None else Price(*_rates(price))), json, what_if)


def _show(result: "Audit", json: bool, what_if: bool) -> None:
    from ctxlab.caching import audit_view

    what_ifs = result.what_ifs() if what_if else None

    if json:
        for bad in result.bad_lines:
            typer.echo(f"Skipped {audit_view.printable(str(bad))}", err=True)
        extra = {} if what_ifs is None else {"what_ifs": audit_view.plain_rows(what_ifs)}
        print(json_module.dumps(result.to_dict() | extra, allow_nan=False))
    elif what_ifs is not None:
        typer.echo(f"{result}\n\n{audit_view.what_ifs_as_text(what_ifs)}")
    else:
        typer.echo(f"{result}\n\nAdd --what-if to price the remedies." if result.avoidable else result)


def _rates(price: str) -> list[float]:
    try:
        rates = [float(rate) for rate in price.split(",")]
    except ValueError:
        rates = []
    if len(rates) != 5:
        raise InputError(f"--price is {price!r}; give five numbers, {_RATES}, such as 3,15,0.3,3.75,6.")
    return rates
