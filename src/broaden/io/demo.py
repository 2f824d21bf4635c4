"""A small generated film catalogue with ratings. Every title, studio and viewer in it is invented."""

import numpy as np
import pyarrow as pa

from broaden.data import arrow

N_USERS, N_FILMS, N_UNRATED = 1500, 600, 12
_SERIES_LENGTHS = (7, 5, 4, 3)  # in each genre

# For each genre, the first and the second words of its titles.
_WORDS = {
    "Action": (
        "Granite Rogue Blazing Ballistic Diesel Reckless Tungsten Redline Armoured Breakneck",
        "Convoy Gambit Vendetta Ambush Courier Recoil Blockade Getaway",
    ),
    "Sci-Fi": (
        "Orbital Quantum Neon Lunar Synthetic Ionic Saturnian Weightless Photon Cobalt",
        "Drifters Relay Colony Paradox Armada Beacon Outpost Pilgrims",
    ),
    "Fantasy": (
        "Ember Thorn Moonlit Gilded Runic Elder Briar Wyvern Amber Hollow",
        "Crown Grimoire Citadel Oath Heirs Chalice Covenant Bestiary",
    ),
    "Horror": (
        "Pale Rotting Shuttered Sunken Nameless Crawling Ashen Sleepless Waxen Buried",
        "Cellar Parish Lodger Marsh Lullaby Nursery Orchard Effigy",
    ),
    "Comedy": (
        "Accidental Awkward Substitute Unpaid Clumsy Overdressed Amateur Borrowed Frantic Soggy",
        "Mayor In-Laws Picnic Plumbers Reunion Llama Interns Regatta",
    ),
    "Romance": (
        "Lisbon Autumn Unsent Lavender Seaside Rainy Tuscan Tender Sunday Belated",
        "Letters Waltz Promise Postcards Serenade Rendezvous Vows Duet",
    ),
    "Crime": (
        "Crooked Counterfeit Harbour Velvet Midtown Unmarked Brass Offshore Backstreet Perjured",
        "Ledger Alibi Syndicate Informant Racket Precinct Heist Verdict",
    ),
    "Drama": (
        "Quiet Distant Salt Unfinished Northern Fallow Narrow Patient Copper Humble",
        "Harvest Inheritance Daughters Crossing Seasons Tenants Reckoning Acres",
    ),
    "Animation": (
        "Tiny Wobbly Clockwork Fuzzy Paper Bouncing Marmalade Pocket Polka Jolly",
        "Otters Robots Penguins Pirates Dragons Badgers Astronauts Hedgehogs",
    ),
    "Documentary": (
        "Vanishing Uncharted Tidal Ancient Frozen Everyday Migrating Hidden Restless Remote",
        "Reefs Glaciers Beekeepers Rivers Cities Forests Libraries Volcanoes",
    ),
}
_SEQUELS = ("", " II", " III", " IV", " V", " VI", " VII")
_STUDIOS = (
    "Bluefinch Pictures",
    "Tall Kettle Films",
    "Ninth Lantern",
    "Mossgate Studios",
    "Odd Heron",
    "Saltmarsh Reels",
    "Quillon Media",
    "Little Ferry",
)


def demo_tables(seed: int = 0) -> tuple[pa.Table, pa.Table]:
    """Make ratings (`user, item, rating, time`) and films (`item, title, genres, studio, year, price`)."""
    rng = np.random.default_rng(seed)
    per_genre = N_FILMS // len(_WORDS)
    lengths = np.tile([*_SERIES_LENGTHS, *[1] * (per_genre - sum(_SERIES_LENGTHS))], len(_WORDS))
    series = np.repeat(np.arange(len(lengths)), lengths)  # a lone film is a series of one
    episode = np.arange(N_FILMS) - np.searchsorted(series, series)
    genre = np.arange(N_FILMS) // per_genre
    has_second = rng.random(len(lengths)) < 0.55
    second = np.where(has_second, rng.integers(len(_WORDS), size=len(lengths)), -1)[series]
    second[second == genre] = -1

    # The newest films have no ratings yet.
    unrated = rng.choice(np.flatnonzero(lengths[series] == 1), N_UNRATED, replace=False)
    year = rng.integers(1985, 2012, len(lengths))[series] + 2 * episode
    year[unrated] = 2025
    names, genres = _series_names(rng, len(lengths) // len(_WORDS)), list(_WORDS)
    ids = rng.permutation(N_FILMS) + 1
    films = {
        "item": arrow.from_numpy(ids),
        "title": arrow.from_texts([names[s] + _SEQUELS[e] for s, e in zip(series, episode, strict=True)]),
        "genres": arrow.from_texts(
            [genres[g] + (f"|{genres[s]}" if s >= 0 else "") for g, s in zip(genre, second, strict=True)]
        ),
        "studio": arrow.from_numpy(rng.choice(_STUDIOS, len(lengths))[series]),
        "year": arrow.from_numpy(year),
        "price": arrow.from_numpy(np.round(rng.integers(2, 14, N_FILMS) + (year - 1985) // 5 + 0.99, 2)),
    }
    fame = (rng.normal(0, 1.1, len(lengths)) + np.where(lengths > 1, 1.2 + 0.1 * lengths, 0))[series]
    fame[unrated] = -np.inf
    users, watched, ratings = _ratings(rng, genre, second, series, lengths, fame - 0.1 * episode)
    times = 1_672_531_200 + rng.integers(0, 2 * 365 * 86400, len(users))
    order = np.lexsort((times, users))
    log = {"user": users + 1, "item": ids[watched], "rating": ratings, "time": times}
    log_table = pa.table({name: arrow.from_numpy(values[order]) for name, values in log.items()})
    return log_table, arrow.take(pa.table(films), np.argsort(ids))


def _series_names(rng: np.random.Generator, count: int) -> list[str]:
    names = []
    for firsts, seconds in _WORDS.values():
        pairs = [f"{first} {second}" for first in firsts.split() for second in seconds.split()]
        names += [
            ("The " if rng.random() < 0.4 else "") + pairs[n] for n in rng.permutation(len(pairs))[:count]
        ]
    return names


def _ratings(
    rng: np.random.Generator,
    genre: np.ndarray,
    second: np.ndarray,
    series: np.ndarray,
    lengths: np.ndarray,
    fame: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw ratings. Each viewer favours a few genres and series, and watches famous films more."""
    taste = np.sqrt(rng.dirichlet(np.full(len(_WORDS), 0.25), N_USERS))
    fit = np.maximum(taste[:, genre], 0.7 * taste[:, second] * (second >= 0))
    follows = (rng.random((N_USERS, len(lengths))) < 0.45 * (lengths > 1))[:, series] & (fit > 0.4)
    appeal = 0.8 * fame + 3.6 * fit + 0.9 * follows + rng.gumbel(size=fit.shape)
    counts = np.clip(rng.lognormal(3.1, 0.6, N_USERS), 8, 150).astype(np.int64)
    floors = np.sort(appeal, axis=1)[np.arange(N_USERS), -counts]
    users, films = np.nonzero(appeal >= floors[:, None])
    quality, mood = rng.normal(0, 0.35, len(lengths))[series], rng.normal(0, 0.3, N_USERS)
    stars = 2.6 + 2 * fit[users, films] + 0.5 * follows[users, films] + quality[films] + mood[users]
    return users, films, np.clip(np.rint(stars + rng.normal(0, 0.55, len(users))), 1, 5).astype(np.int64)
