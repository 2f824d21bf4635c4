"""A LlamaIndex node postprocessor. It needs the extra `llamaindex`."""

from llama_index.core import Settings
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import MetadataMode, NodeWithScore, QueryBundle
from pydantic import ConfigDict, SerializeAsAny

from broaden.arrays import DEFAULT_VARIETY, diversify
from broaden.integrations._hits import labels, upward

__all__ = ["BroadenPostprocessor"]


class BroadenPostprocessor(BaseNodePostprocessor):
    """Keeps a varied few of the retrieved nodes, best first.

    Nodes with no scores are scored by their cosines with the query, or with no query, by their order.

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
    lower_is_better : bool, optional
        Whether the scores are distances. By default they are if they mostly rise down the list.
    """

    model_config = ConfigDict(extra="forbid")

    embed_model: SerializeAsAny[BaseEmbedding] | None = None
    n: int = 4
    variety: float = DEFAULT_VARIETY
    method: str | None = None
    group_by: str | None = None
    cap: int | None = None
    lower_is_better: bool | None = None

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
        given, query = [each.score for each in nodes], None
        scores = None if None in given else upward(given, self.lower_is_better)
        if scores is None and query_bundle is not None:
            query = query_bundle.embedding or self._model().get_agg_embedding_from_queries(
                query_bundle.embedding_strs
            )
        elif scores is None:
            scores = [-rank for rank in range(len(nodes))]
        sources = None if self.cap is None else [each.node.ref_doc_id for each in nodes]
        groups = labels([each.metadata for each in nodes], self.group_by) if self.group_by else sources
        positions = diversify(
            scores, vectors, self.n, self.method, self.variety, query=query, groups=groups, cap=self.cap
        )
        return [nodes[position] for position in positions]

    def _model(self) -> BaseEmbedding:
        return self.embed_model or Settings.embed_model
