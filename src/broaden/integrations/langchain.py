"""A LangChain document compressor. It needs the extra `langchain`."""

from collections.abc import Sequence

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.embeddings import Embeddings
from pydantic import ConfigDict

from broaden.arrays import DEFAULT_VARIETY, diversify
from broaden.errors import InputError
from broaden.integrations._hits import labels, upward

__all__ = ["BroadenCompressor"]


class BroadenCompressor(BaseDocumentCompressor):
    """Keeps a varied few of the retrieved documents, best first.

    Parameters
    ----------
    embeddings : Embeddings
        Embeds the documents and the query.
    n, variety, method, cap
        As for `broaden.diversify`, but by default 4 documents.
    group_by : str, optional
        The metadata key that `cap` counts by, such as "source".
    score_key : str, optional
        The metadata key of an earlier ranker's scores. By default they are cosines with the query.
    lower_is_better : bool, optional
        Whether the scores are distances. By default they are if they mostly rise down the list.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    embeddings: Embeddings
    n: int = 4
    variety: float = DEFAULT_VARIETY
    method: str | None = None
    group_by: str | None = None
    cap: int | None = None
    score_key: str | None = None
    lower_is_better: bool | None = None

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        if not documents:
            return []
        metadata, scores = [each.metadata for each in documents], None
        if self.score_key:
            if any(self.score_key not in own for own in metadata):
                raise InputError(f"a document has no {self.score_key!r} in its metadata")
            scores = upward([own[self.score_key] for own in metadata], self.lower_is_better)
        groups = labels(metadata, self.group_by) if self.group_by else None
        positions = diversify(
            scores,
            self.embeddings.embed_documents([each.page_content for each in documents]),
            self.n,
            self.method,
            self.variety,
            query=None if self.score_key else self.embeddings.embed_query(query),
            groups=groups,
            cap=self.cap,
        )
        return [documents[position] for position in positions]
