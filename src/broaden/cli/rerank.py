from typing import Any

import click

from broaden.cli import options as shared
from broaden.cli.files import check_table_outputs, refuse_fit_options
from broaden.cli.output import emit_lists


@click.command()
@click.argument("candidates")
@shared.keyword_options("history")
@click.option(
    "--reranker", metavar="FILE", help="A re-ranker from `broaden tune`, or a model, in place of --history."
)
@shared.output_option
@shared.list_options
@shared.score_option
@shared.model_options
def command(
    candidates: str, history: str | None, reranker: str | None, output: str | None, **options: Any
) -> None:
    """Make lists from another system's scores.

    CANDIDATES is a table of user (or query), item and score, on any scale. For search results,
    add each one's embedding in a column named vector; nothing else is then needed.
    """
    from broaden import modelfile
    from broaden.data.reading import split_options
    from broaden.io.interactions import read_dataset
    from broaden.pipeline.outside import batch_calls, stored_calls, tables_of

    check_table_outputs(output)
    options = shared.given(options)
    if reranker is None:
        reading, rest = split_options(options)
        data = read_dataset(history, rest.pop("items", None), rest.pop("vectors", None), reading)
        columns = {name: value for name, value in options.items() if name.endswith(("_column", "_better"))}
        emit_lists(tables_of(batch_calls(candidates, data, None, None, columns | rest)), output, data)
        return
    known = options | {"history": history}
    stored = "history", "items", "vectors", "similarity", "clusters"
    refuse_fit_options([name for name in stored if known.get(name)], reranker)
    fitted = modelfile.read(reranker)
    emit_lists(tables_of(stored_calls(fitted, candidates, options)), output, fitted.data)
