"""Finds items by their titles, as people type them."""

import re
import unicodedata
from copy import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden.data import arrow

_MAX_WORDS = 8
_MAX_LETTERS = 60
_SHORTEST_TYPO = 4  # letters; in a shorter word, one slip gives too many others
_ARTICLES = "the|an?|l[aeo]s?|l|el|il|der|die|das|une?"
_FILLERS = frozenset({"the", "a", "an", "and", "of"})
_NUMBERS = zip(
    map(str, range(1, 14)),
    "i ii iii iv v vi vii viii ix x xi xii xiii".split(),  # noqa: SIM905
    "one two three four five six seven eight nine ten eleven twelve thirteen".split(),  # noqa: SIM905
    strict=True,
)
_SPELLINGS = {one: "|".join(forms) for forms in _NUMBERS for one in forms if one not in ("i", "v", "x")}
_END = "(?: |$)"  # of a word


class TitleIndex:
    def __init__(self, titles: list[str], order: np.ndarray) -> None:
        """`order` has the codes in the order in which equal matches come."""
        self._order, self._titles = order, _folded([titles[code] for code in order.tolist()])

    def changed(self, codes: np.ndarray, titles: list[str]) -> "TitleIndex":
        """Return the index with these titles for `codes`, which ascend. New items come last."""
        index, known = copy(self), len(self._order)
        index._order = np.append(self._order, codes[codes >= known])
        rows = np.arange(len(index._order))
        places = np.flatnonzero(np.isin(index._order, codes))
        rows[places] = known + np.searchsorted(codes, index._order[places])
        index._titles = arrow.take(pa.concat_arrays([self._titles, _folded(titles)]), rows)
        return index

    def search(self, query: str, n: int, by_id: int | None = None) -> list[int]:
        """Return the codes of the best matches. `by_id` is the item whose id the query is."""
        words = _folded([query])[0].as_py().replace("(", "")[:_MAX_LETTERS].split()[:_MAX_WORDS]
        if not words and by_id is None:
            return [] if query.strip() else self._order[:n].tolist()
        codes, titles = self._matches(words, n)
        if by_id is not None and by_id not in codes[:1]:
            # Whoever types 2001 means the film of that name before the item of that number.
            named = bool(codes) and _holds(titles[:1], f"^[^(]* {_spelled(words)}{_END}")[0]
            codes.insert(int(named), by_id)
        return list(dict.fromkeys(codes))[:n]

    def _matches(self, words: list[str], n: int) -> tuple[list[int], pa.Array]:
        """Return the first `n` codes and their titles: whole names, then their starts, then any words."""
        needed = sorted([*(word for word in words[:-1] if word not in _FILLERS), *words[-1:]], key=len)[::-1]
        for spell in (_word, _mistyped):
            order, titles = self._order, self._titles
            for word in needed:
                holds = _holds(titles, r"\D" * word.isdecimal() + spell(word))  # 2 is not in 1972
                order, titles = order[holds], titles.filter(arrow.from_numpy(holds))
            if len(order):
                break
        if not words or not len(order):
            return [], titles
        typed = " ?".join(map(spell, words))
        bare = " ?".join(map(spell, words[1:])) if words[1:] and words[0] in ("the", "a", "an") else typed
        name = rf"(?:^|\()(?: (?:{_ARTICLES}))? {bare}"  # brackets may hold another name
        tests = [
            _holds(titles, rf"^ {typed} ?(?:\(|$)"),
            _holds(titles, rf"{name} ?(?:\(|$)") & (not words[0].isdecimal()),  # or a year would be one
            _holds(titles, rf"^(?: (?:the|an?))? {bare}{_END}"),
            _holds(titles, rf"^(?: (?:the|an?))? {typed}") | _holds(titles, f" {typed}{_END}"),
            *(  # whole words first, since 2 also begins 2003
                np.all([_holds(titles, f" {spell(word)}{end}") for word in needed], axis=0)
                for end in (_END, "")
            ),
        ]
        respelled = ~_holds(titles, " ".join(map(re.escape, words)))  # "one" is One before it is I
        best = np.lexsort((respelled, np.select(tests, range(len(tests)), len(tests))))[:n]
        return order[best].tolist(), arrow.take(titles, best)


def _holds(titles: pa.Array, pattern: str) -> np.ndarray:
    return arrow.to_numpy(pc.match_substring_regex(titles, pattern))


def _spelled(words: list[str]) -> str:
    return " ?".join(map(_word, words))


def _word(word: str) -> str:
    """Return the pattern of a word that a title may break up, as M*A*S*H does, or write as a numeral."""
    letters = " ?".join(map(re.escape, word))
    return rf"(?:{letters}|\b(?:{_SPELLINGS[word]})\b)" if word in _SPELLINGS else letters


def _mistyped(word: str) -> str:
    """Return the pattern of a word with one letter wrong, missing, added or out of place."""
    if len(word) < _SHORTEST_TYPO or not (word.isascii() and word.isalpha()):
        return _word(word)
    slips = []
    for k in range(1, len(word)):
        start, letter, rest = word[:k], word[k], word[k + 1 :]
        slips += [f"{start}.?{rest}", f"{start}.{letter}{rest}", f"{start}{rest[:1]}{letter}{rest[1:]}"]
    return rf"\b(?:{'|'.join(slips)})"


def _folded(texts: list[str]) -> pa.Array:
    """Drop case, accents and punctuation but "(", put "Thing, The" in order, and a space before each word."""
    texts = [unicodedata.normalize("NFKD", f" {text.casefold()}") for text in texts]
    # The patterns list the characters that occur, since one of all Unicode's takes milliseconds to compile.
    kinds = {character: unicodedata.category(character) for character in set("".join(texts)) - {"("}}
    marks = [character for character, kind in kinds.items() if kind == "Mn"]
    signs = [character for character, kind in kinds.items() if kind[0] not in "LN" and kind != "Mc"]
    plain = arrow.from_texts(texts)
    for pattern, replacement in (
        (rf"(^|\()([^()]+), ({_ARTICLES})'? ?(\)|\(|: |$)", r"\1 \3 \2 \4"),
        (_one_of([*marks, "'", "’"]), ""),
        ("&", " and "),
        (r"\(", " ( "),
        (_one_of([*signs, " "]) + "+", " "),
    ):
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    return plain


def _one_of(characters: list[str]) -> str:
    return "[" + "".join(rf"\x{{{ord(character):x}}}" for character in characters) + "]"
