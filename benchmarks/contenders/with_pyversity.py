"""pyversity, which re-ranks one list at a time on one thread."""

import numpy as np

from benchmarks.harness import timed

N = 20

# Its dial's meaning moves with the scores' scale, so each strategy gets odds that bracket a 3% loss.
# MMR and max-sum take scores as they come: in units of their usual spread, which suits them best.
ODDS = {
    "msd": 0.3 * 1.5 ** np.arange(6),
    "mmr": 1.5 * 1.8 ** np.arange(6),
    "dpp": 0.7 * 2.2 ** np.arange(6),
}
STEPS = 1.5 ** np.arange(10)


def by_factors(source: str, output: str, n: int) -> dict:
    """Lists from the best 100 for each strategy and dial, with 64 factors of implicit's ALS for vectors."""
    from implicit.als import AlternatingLeastSquares
    from pyversity import diversify
    from scipy.sparse import csr_matrix

    with np.load(source) as arrays:
        items, scores, liked = arrays["items"], arrays["scores"], arrays["liked"]
        shape = len(arrays["offsets"]) - 1, max(liked.max(), items.max()) + 1
        history = csr_matrix((np.ones(len(liked), np.float32), liked, arrays["offsets"]), shape)
    scores = scores[:, :100] / np.median(scores[:, :100].std(axis=1))
    lists = {}
    for name, options in {"default": {}, "regularised": {"regularization": 30, "alpha": 3}}.items():
        als = AlternatingLeastSquares(64, random_state=0, num_threads=1, **options)
        als.fit(history, show_progress=False)
        for strategy in "msd", "mmr", "dpp":
            odds, rows = ODDS[strategy][0] / 2 * STEPS, []
            for own, relevance in zip(items[:, :100], scores, strict=True):
                given = als.item_factors[own], relevance, n, strategy
                rows.append([own[diversify(*given, each / (1 + each)).indices] for each in odds])
            lists[f"{strategy}, {name} ALS"] = np.stack(rows, axis=1)
    np.savez(output, **lists)
    return {}


def batch(source: str, pool: int, users: int) -> dict:
    """Seconds a list, from the candidates' ids and scores and the table of vectors."""
    from pyversity import diversify

    with np.load(source) as arrays:
        items, scores, vectors = (
            arrays["items"][:users, :pool],
            arrays["scores"][:users, :pool],
            arrays["vectors"],
        )

    def work() -> list:
        pairs = zip(items, scores, strict=True)
        return [own[diversify(vectors[own], relevance, N, "mmr", 0.5).indices] for own, relevance in pairs]

    return {"seconds": timed(work, 3)[0] / len(items)}
