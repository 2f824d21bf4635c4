"""Plain views of what the readers return."""

import broaden
from broaden._numeric.sparse import row_numbers
from broaden.data.reading import Reading
from broaden.io.interactions import read_dataset
from broaden.modelfile.schema import check


def entries(data, field="weights"):
    """{(user, item): value} for one field of the histories."""
    histories = data.histories
    pairs = zip(
        data.users.plain(row_numbers(histories.offsets)), data.items.plain(histories.items), strict=True
    )
    return dict(zip(pairs, getattr(histories, field).tolist(), strict=True))


def read(source, items=None, vectors=None, **options):
    """The data of a fitted model. With no source, the items alone, as a re-ranker reads them."""
    if source is None:
        return read_dataset(None, items, vectors, Reading(**options))
    data = broaden.fit(source, "popular", items=items, vectors=vectors, **options).data
    check(data, len(data.users), len(data.items))
    return data


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
