"""The real data sets, read as a user would read them."""

from pathlib import Path
from typing import Any

NAMED = ("ml-1m", "ml-100k", "ml-latest-small")
LOGS = {
    "online-retail": ("online-retail/online_retail.csv.gz", {}),
    "tmall": (
        "tmall/t_alibaba_data.csv",
        {
            "item_column": "brand_id",
            "event_column": "type",
            "time_column": "none",
            "event_weights": "0=click,1=buy,2=favourite,3=cart",
        },
    ),
    "globo": ("globo/clicks.parquet", {}),
}


def read(name: str, folder: Path) -> Any:
    """A `Dataset`, with its item table where it has one."""
    from broaden.data.reading import Reading
    from broaden.datasets import load_dataset
    from broaden.io.interactions import read_dataset

    if name in NAMED:
        return load_dataset(name, folder)
    path, options = LOGS[name]
    return read_dataset(Path(folder, path), reading=Reading(**options))
