"""The command line. Commands import the library only when they run, so that `--help` is instant."""

import gc
import io
import os
import sys

import click

from broaden import __version__
from broaden.cli import audit, demo, evaluate, lists, reproduce, serve, tune
from broaden.cli.output import printable, reporting
from broaden.errors import BroadenError

_COMMANDS = {
    "demo": demo.command,
    "fit": lists.fit,
    "recommend": lists.recommend,
    "similar": lists.similar,
    "audience": lists.audience,
    "rerank": lists.rerank,
    "audit": audit.command,
    "evaluate": evaluate.command,
    "tune": tune.command,
    "refit": tune.refit,
    "serve": serve.command,
    "reproduce": reproduce.command,
}


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="broaden")
def commands() -> None:
    """Two live dials for recommenders: variety within a list, and reach across the catalogue.

    Start with `broaden demo`.
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit code: 0 done, 2 bad input, 130 interrupted, 141 a closed pipe."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with reporting(), commands.make_context("broaden", arguments) as context:
            commands.invoke(context)
            sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on its way out
        return 141
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except click.ClickException as error:
        return _fail(error.format_message(), 2)
    except (BroadenError, OSError) as error:
        return _fail(str(error), 2)
    except MemoryError:
        return _fail("out of memory", 1)
    return 0


def run() -> int:
    """Run `main` as the whole process, with the settings that suit one that is ours alone."""
    gc.set_threshold(100_000)  # Numba makes very many objects, and none is garbage
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps 50 MB or more from NumPy
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe has no "α", nor most of the world's titles
        sys.stdout.reconfigure(errors="replace")
    code = main()
    gc.freeze()
    return code


def _fail(message: str, code: int) -> int:
    print(f"broaden: {printable(message)}", file=sys.stderr)
    return code
