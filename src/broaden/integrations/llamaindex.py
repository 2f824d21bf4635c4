"""A LlamaIndex node postprocessor. It needs the extra `llamaindex`."""

from llama_index.core import Settings
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import MetadataMode, NodeWithScore, QueryBundle
from pydantic import ConfigDict, SerializeAsAny

from broaden.arrays import DEFAULT_VARIETY, diversify

__all__ = ["BroadenPostprocessor"]


class BroadenPostprocessor(BaseNodePostprocessor):
    """Keeps a varied few of the retrieved nodes, best first.

    Scores that rise down the retriever's list are read as distances. Nodes with no scores are scored by their
    cosines with the query, or with no query, by their order.

    Parameters
    ----------
    embed_model : BaseEmbedding, optional
        Embeds the nodes and the query, unless they carry embeddings. By default `Settings.embed_model`.
    n, variety, method
        As for `broaden.diversify`, but by default 4 nodes.
    cap : int, optional
        The most nodes of one source document.
    group_by : str, optional
        A metadata key for `cap` to count by instead.
    """

    model_config = ConfigDict(extra="forbid")

    embed_model: SerializeAsAny[BaseEmbedding] | None = None
    n: int = 4
    variety: float = DEFAULT_VARIETY
    method: str | None = None
    group_by: str | None = None
    cap: int | None = None

    @classmethod
    def class_name(cls) -> str:
        return "BroadenPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if not nodes:
            return []
        vectors = [each.node.embedding for each in nodes if each.node.embedding is not None]
        if len(vectors) < len(nodes):
            vectors = self._model().get_text_embedding_batch(
                [each.node.get_content(MetadataMode.EMBED) for each in nodes]
            )
        scores, query = _scores(nodes), None
        if scores is None and query_bundle is not None:
            query = query_bundle.embedding or self._model().get_agg_embedding_from_queries(
                query_bundle.embedding_strs
            )
        elif scores is None:
            scores = [-rank for rank in range(len(nodes))]
        labels = [
            each.metadata.get(self.group_by) if self.group_by else each.node.ref_doc_id for each in nodes
        ]
        groups = labels if self.group_by or self.cap is not None else None
        positions = diversify(
            scores, vectors, self.n, self.method, self.variety, query=query, groups=groups, cap=self.cap
        )
        return [nodes[position] for position in positions]

    def _model(self) -> BaseEmbedding:
        return self.embed_model or Settings.embed_model


def _scores(nodes: list[NodeWithScore]) -> list[float] | None:
    """Return the retriever's scores with higher as better, or None if a node has none."""
    scores = [each.score for each in nodes if each.score is not None]
    if len(scores) < len(nodes):
        return None
    # A retriever lists its best first, so scores that only rise are distances, as Faiss's are.
    return [-score for score in scores] if scores == sorted(scores) else scores
