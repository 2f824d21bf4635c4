"""Merges the sizes and colours of each product into one item."""

from dataclasses import replace

import numpy as np

from broaden.data.dataset import Dataset
from broaden.data.events import folded, unfolded
from broaden.data.ids import Ids


def with_variants_merged(data: Dataset, column: str) -> Dataset:
    """Return the data with one item for each value of an item column. An item with none stands alone.

    A product takes the id and the row of its best variant: one that is in stock, and then the most liked.
    The others' ids become its aliases, so whatever names a variant names the product.
    """
    size, labels = len(data.items), Ids.of(data.catalogue.column(column))[1]
    labels = np.where(labels < 0, size + np.arange(size), labels)
    _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
    products = firsts.argsort().argsort().astype(np.int32)[groups]  # by first appearance, as items are
    best_first = np.lexsort(
        (data.items.order().argsort(), -data.total("likers"), data.catalogue.stock() <= 0)
    )
    leaders = best_first[np.unique(products[best_first], return_index=True)[1]]
    aliases = Ids(data.items.take(best_first), mixed=data.items.mixed)
    items = Ids(
        data.items.take(leaders), mixed=aliases.mixed, aliases=aliases, alias_codes=products[best_first]
    )
    catalogue = replace(
        data.catalogue.take(leaders),
        variants=data.catalogue.take(best_first),
        variant_column=data.catalogue.find(column) or data.catalogue.category_column,
    )
    events = unfolded(data.histories) if data.histories.times is None else data.events
    events = replace(events, items=products[events.items])
    histories = replace(folded(events, len(data.users), len(items)), users=data.histories.users)
    log = None if events.times is None else events
    return replace(data, items=items, histories=histories, catalogue=catalogue, log=log)
