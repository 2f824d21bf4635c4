"""Interactions with dense integer ids, and what is known about the items."""

from dataclasses import dataclass, replace

import numpy as np

from broaden.data.catalogue import Catalogue
from broaden.data.feedback import Feedback
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.stored import stored


@stored("dataset")
@dataclass(frozen=True, eq=False)
class Dataset:
    """Users and items are numbered by first appearance; items known only from the item table come last."""

    users: Ids
    items: Ids
    histories: Histories
    catalogue: Catalogue
    feedback: Feedback

    def where(self, keep: np.ndarray) -> "Dataset":
        """The same users and items with only the interactions that `keep` marks."""
        return replace(self, histories=self.histories.where(keep))

    def check(self) -> None:
        self.histories.check(len(self.users), len(self.items))
        self.catalogue.check(len(self.items))
