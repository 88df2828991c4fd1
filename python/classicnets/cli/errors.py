"""Errors and warnings as one plain message each."""

import errno
import warnings
from typing import Any

import click

from classicnets.cli import advice
from classicnets.core.extras import MissingExtraError
from classicnets.core.terminal import printable

INTERRUPTED = 130


class PlainErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return self._invoke(ctx)
        except click.ClickException as error:
            plain = click.ClickException(printable(error.format_message()))
            if isinstance(error, click.UsageError):
                plain = click.UsageError(plain.message, error.ctx)
            raise plain from None

    def _invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except OSError as error:
            if error.errno == errno.EPIPE:
                # click ends quietly when a reader such as `head` has had enough.
                raise
            place = f"{error.filename}: " if error.filename else ""
            reason = error.strerror or " ".join(map(str, error.args))
            raise click.ClickException(place + reason) from None
        except MemoryError as error:
            raise click.ClickException(f"There is not enough memory. {error}".strip()) from None
        except (ValueError, TypeError, ArithmeticError, MissingExtraError) as error:
            raise click.ClickException(advice.worded(error, ctx.invoked_subcommand)) from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(printable(f"Warning: {message}"), err=True)
