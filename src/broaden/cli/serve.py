"""`broaden serve`."""

from pathlib import Path
from typing import Any

import click

from broaden.errors import InputError

port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free one."
)


@click.command()
@click.argument("model", metavar="MODEL")
@port_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs an API key.")
@click.option(
    "--events",
    metavar="PATH|URL",
    envvar="BROADEN_EVENTS",
    help="A SQLite file or a postgresql:// URL, also as BROADEN_EVENTS.  [default: beside MODEL]",
)
@click.option("--api-key", metavar="KEY", envvar="BROADEN_API_KEY", help="Better set as BROADEN_API_KEY.")
@click.option("--reranker", metavar="FILE", help="A re-ranker for POST /v1/rerank, beside the model.")
@click.option(
    "--arm",
    "arms",
    multiple=True,
    metavar="NAME:SETTING=VALUE,...",
    help="Split users among settings or rules, as in wide:variety=0.4,reach=0.3,share=2; may be repeated.",
)
@click.option(
    "--period",
    type=click.FloatRange(0.01, 86400),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="A user's showings count once in this time, for fading and exposure.",
)
@click.option(
    "--fade-after",
    type=click.IntRange(0, 100),
    default=5,
    show_default=True,
    metavar="PERIODS",
    help="An item fades once shown in this many with no response; 0 never.",
)
@click.option(
    "--keep-impressions",
    type=click.FloatRange(0, 36500, min_open=True),
    metavar="DAYS",
    help="Delete logged lists once they are older than this.  [default: keep them all]",
)
@click.option(
    "--root-path",
    default="",
    metavar="/PREFIX",
    callback=lambda _, __, path: f"/{path.strip('/')}".rstrip("/"),
    help="The prefix of each path, behind a proxy that leaves it on.",
)
@click.option("--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="Processes.")
def command(
    model: str, host: str, port: int, events: str | None, arms: tuple[str, ...], **options: Any
) -> None:
    """Serve lists over HTTP, with a page for the dials at /.

    MODEL is a file from `broaden fit` or `broaden tune`. When it changes, the new one is swapped in.
    """
    from broaden.modelfile import is_model_file
    from broaden.store import require_serve_extra

    require_serve_extra("`broaden serve`")
    if not is_model_file(model):
        cause = "is not a model file" if Path(model).exists() else "does not exist"
        raise InputError(f"{model} {cause}; make one with `broaden fit INTERACTIONS -o MODEL`")
    from broaden.service.options import Options, parse_arm
    from broaden.service.server import serve

    events = events or str(Path(model).with_suffix(".events.db"))
    serve(Options(model, events, arms=tuple(map(parse_arm, arms)), **options), host, port)
