"""`broaden demo`."""

import sys
import threading
from pathlib import Path
from typing import Any

import click

import broaden
from broaden._numeric.progress import notes
from broaden.cli.output import readable, show_table
from broaden.cli.serve import port_option
from broaden.errors import InputError

_DIALS: dict[str, Any] = {"variety": 0.4, "reach": 0.3}
_N = 10


@click.command()
@click.option("--user", default="39", show_default=True, help="Whose list to show, from 1 to 1500.")
@click.option(
    "--write", "folder", metavar="FOLDER", help="Only write the data there, to try other commands on."
)
@click.option("--serve", is_flag=True, help="Open the page with the two sliders.")
@port_option
def command(user: str, folder: str | None, serve: bool, port: int) -> None:
    """See the dials work, on a small generated catalogue."""
    from broaden.io.demo import demo_tables

    ratings, items = demo_tables()
    if folder is not None:
        _write(Path(folder).expanduser(), ratings, items)
        return
    notes.info(
        "The films and viewers are generated. A first run also compiles the kernels, which takes a while."
    )
    if serve:
        _serve(ratings, items, port)
        return
    model = broaden.fit(ratings, items=items)
    for title, dials in (("plain", {}), (", ".join(f"{k} {v}" for k, v in _DIALS.items()), _DIALS)):
        rows = model.recommend(user, _N, **dials).to_pylist()
        show_table(readable(rows, model.data), f"Viewer {user}: {title}")
    effects = [_effect(model, "plain"), _effect(model, "with the dials", **_DIALS)]
    show_table(effects, f"All {len(model.data.users):,} viewers")
    print("For the cost in accuracy: `broaden demo --write demo`, `broaden evaluate demo/ratings.csv`.")


def _effect(model: Any, name: str, **dials: Any) -> dict[str, str]:
    found = broaden.audit(model.recommend(n=_N, **dials), model)
    sameness, shown = f"{found['sameness']:.2f}", f"{found['coverage']:.0%}"
    return {"lists": name, "sameness": sameness, "catalogue shown": shown}


def _serve(ratings: Any, items: Any, port: int) -> None:
    """Serve a model of these tables, from a temporary folder."""
    import webbrowser
    from tempfile import TemporaryDirectory

    from broaden.store import require_serve_extra

    require_serve_extra("`broaden demo --serve`")
    from broaden.service.options import Options
    from broaden.service.server import serve

    def show(url: str) -> None:  # opening a browser can block
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    with TemporaryDirectory(prefix="broaden-demo-") as folder:
        options = Options(str(Path(folder, "demo.broaden")), str(Path(folder, "events.db")), temporary=True)
        notes.info("Likes, dismissals and saved settings last until the demo stops.")
        broaden.fit(ratings, items=items).save(options.model)
        serve(options, "127.0.0.1", port, show if sys.stdout.isatty() else None)


def _write(folder: Path, ratings: Any, items: Any) -> None:
    from broaden.io.writing import write_table

    files = {folder / "ratings.csv": ratings, folder / "items.csv": items}
    for path in files:
        if path.exists():
            raise InputError(f"{path} exists already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, table in files.items():
        write_table(table, path)
    notes.info("Wrote %s.", " and ".join(map(str, files)))
