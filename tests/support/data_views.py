"""Plain views of what the readers return."""

from broaden._numeric.sparse import row_numbers
from broaden.data.reading import Reading
from broaden.io.interactions import read_dataset


def entries(data, field="weights"):
    """{(user, item): value} for one field of the histories."""
    histories = data.histories
    pairs = zip(
        data.users.plain(row_numbers(histories.offsets)), data.items.plain(histories.items), strict=True
    )
    return dict(zip(pairs, getattr(histories, field).tolist(), strict=True))


def read(source, items=None, vectors=None, **options):
    data = read_dataset(source, items, vectors, Reading(**options))
    data.check()
    return data


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
