"""The LangChain and LlamaIndex classes against the real packages, with vectors that need no model."""

import asyncio
import os
import re
from pathlib import Path

import numpy as np
import pytest

import broaden

pytestmark = pytest.mark.xdist_group("integrations")  # the packages are slow to import

_rng = np.random.default_rng(0)
QUERY = _rng.normal(size=16)
VECTORS = (QUERY + _rng.normal(size=(10, 16))).repeat(3, axis=0)  # each chunk three times
BY_TEXT = {f"chunk {k}": vector.tolist() for k, vector in enumerate(VECTORS)} | {"query": QUERY.tolist()}
TEXTS = list(BY_TEXT)[:-1]


def numbers(texts):
    return np.array([TEXTS.index(text) for text in texts])


def test_langchain():
    pytest.importorskip("langchain_core")
    from langchain_core.embeddings import Embeddings
    from langchain_core.vectorstores import InMemoryVectorStore

    from broaden.integrations.langchain import BroadenCompressor

    class Known(Embeddings):
        def embed_documents(self, texts):
            return [BY_TEXT[text] for text in texts]

        def embed_query(self, text):
            return BY_TEXT[text]

    metadata = [{"source": k % 2, "relevance": k} for k in range(30)]
    found = InMemoryVectorStore.from_texts(TEXTS, Known(), metadata).as_retriever(search_kwargs={"k": 30})
    found = found.invoke("query")

    def kept(**settings):
        documents = BroadenCompressor(embeddings=Known(), **settings).compress_documents(found, "query")
        return numbers(each.page_content for each in documents)

    assert len(set(kept(variety=0) // 3)) == 2 and len(set(kept() // 3)) == 4
    assert sorted(kept(n=9, group_by="source", cap=2) % 2) == [0, 0, 1, 1]
    assert kept(score_key="relevance", variety=0).tolist() == [29, 28, 27, 26]
    with pytest.raises(broaden.InputError, match=r"no hit has 'sorce'.*'source'"):
        kept(group_by="sorce", cap=2)
    compressor = BroadenCompressor(embeddings=Known())
    assert asyncio.run(compressor.acompress_documents(found, "query")) == compressor.compress_documents(
        found, "query"
    )
    assert compressor.compress_documents([], "query") == []
    with pytest.raises(broaden.InputError, match="no 'score'"):
        kept(score_key="score")
    with pytest.raises(ValueError, match="lambda_mult"):
        kept(lambda_mult=0.5)


@pytest.mark.parametrize("lambda_mult", [0.2, 0.5, 0.8])
def test_the_documented_weight_gives_langchains_own_list(lambda_mult):
    utils = pytest.importorskip("langchain_core.vectorstores.utils")
    vectors = QUERY + np.random.default_rng(1).normal(size=(40, 16))
    scores = vectors @ QUERY / np.linalg.norm(vectors, axis=1) / np.linalg.norm(QUERY)
    ours = broaden.diversify(scores, vectors, 8, "mmr", weight=(1 / lambda_mult - 1) / scores.std())
    assert ours.tolist() == utils.maximal_marginal_relevance(QUERY, vectors.tolist(), lambda_mult, 8)


def test_llamaindex():
    core = pytest.importorskip("llama_index.core")
    from llama_index.core.llms import MockLLM
    from llama_index.core.schema import (
        NodeRelationship,
        NodeWithScore,
        QueryBundle,
        RelatedNodeInfo,
        TextNode,
    )

    from broaden.integrations.llamaindex import BroadenPostprocessor

    class Known(core.MockEmbedding):
        def _get_text_embedding(self, text):
            return BY_TEXT[text.splitlines()[-1]]

        _get_query_embedding = _get_text_embedding

    model = Known(embed_dim=16)
    nodes = [
        TextNode(
            text=text,
            metadata={"shelf": k % 3},
            relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=str(k % 2))},
        )
        for k, text in enumerate(TEXTS)
    ]
    index = core.VectorStoreIndex(nodes, embed_model=model)

    def kept(**settings):
        step = BroadenPostprocessor(embed_model=model, **settings)
        engine = index.as_query_engine(MockLLM(), similarity_top_k=30, node_postprocessors=[step])
        return numbers(each.text for each in engine.query("query").source_nodes)

    assert len(set(kept(variety=0) // 3)) == 2 and len(set(kept() // 3)) == 4
    assert sorted(kept(cap=1) % 2) == [0, 1] and sorted(kept(group_by="shelf") % 3) == [0, 1, 2]
    with pytest.raises(broaden.InputError, match=r"no hit has 'shelve'.*'shelf'"):
        kept(group_by="shelve")
    embedded = [NodeWithScore(node=TextNode(text=text, embedding=BY_TEXT[text])) for text in TEXTS]
    unscored = numbers(each.text for each in BroadenPostprocessor().postprocess_nodes(embedded))
    assert unscored[0] == 0 and len(set(unscored // 3)) == 4
    assert BroadenPostprocessor().postprocess_nodes([]) == []

    step = BroadenPostprocessor(embed_model=model)
    for query in QueryBundle("query"), QueryBundle("not embedded again", embedding=QUERY.tolist()):
        assert (numbers(each.text for each in step.postprocess_nodes(embedded, query)) // 3).tolist() == (
            kept() // 3
        ).tolist()

    distances = np.linalg.norm(VECTORS - QUERY, axis=1)
    nearest_first = np.argsort(distances, kind="stable")
    found = [NodeWithScore(node=embedded[k].node, score=distances[k]) for k in nearest_first]
    assert BroadenPostprocessor(variety=0).postprocess_nodes(found) == found[:4]
    assert step.postprocess_nodes(found)[0] == found[0]


def kept_by_langchain(scores, **settings):
    core = pytest.importorskip("langchain_core.embeddings")
    from langchain_core.documents import Document

    from broaden.integrations.langchain import BroadenCompressor

    step = BroadenCompressor(embeddings=core.DeterministicFakeEmbedding(size=8), score_key="s", **settings)
    found = [Document(str(place), metadata={"s": score}) for place, score in enumerate(scores)]
    return [each.metadata["s"] for each in step.compress_documents(found, "query")]


def kept_by_llamaindex(scores, **settings):
    schema = pytest.importorskip("llama_index.core.schema")
    from broaden.integrations.llamaindex import BroadenPostprocessor

    found = [schema.NodeWithScore(node=schema.TextNode(embedding=[1.0]), score=score) for score in scores]
    return [each.score for each in BroadenPostprocessor(**settings).postprocess_nodes(found)]


@pytest.mark.parametrize("kept", [kept_by_langchain, kept_by_llamaindex])
@pytest.mark.parametrize(
    ("scores", "lower_is_better", "best"),
    [
        ([0.1, 0.2, 0.5, 0.9, 1.4, 1.5], None, [0.1, 0.2]),
        ([0.1, 0.2, 0.5, 0.9, 0.8999, 1.5], None, [0.1, 0.2]),
        ([0.1, 0.5, 0.9, 0.2, 0.6, 1.5], None, [0.1, 0.2]),  # two retrievers' distances
        ([0.5, 0.4, 0.3, 0.9, 0.8, 0.7], None, [0.9, 0.8]),  # and their similarities
        ([0.2, 0.7, 0.1, 0.4, 0.3, 0.9], None, [0.9, 0.7]),  # a second ranker's, not sorted
        ([0.1, 0.2, 0.5], False, [0.5, 0.2]),
        ([0.5, 0.1, 0.2], True, [0.1, 0.2]),
    ],
)
def test_both_read_the_direction_of_scores_alike(kept, scores, lower_is_better, best):
    assert kept(scores, n=2, variety=0, lower_is_better=lower_is_better) == best


@pytest.mark.skipif(not os.environ.get("BROADEN_TEST_MODELS"), reason="downloads an embedding model")
def test_the_search_page_prints_what_it_shows(capsys):
    page, names = (Path(__file__).parents[2] / "docs/search.md").read_text(), {}
    for code in re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        exec(code, names)
    assert capsys.readouterr().out == "".join(
        re.findall(r"^```output\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    )
