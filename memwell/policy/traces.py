"""The words by which a fact can be traced in other text, so that forgetting can remove them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from memwell.policy.terms import terms
from memwell.records import Record

PLACEHOLDER = "[forgotten]"
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_EDGE = " \t\n.,;:!?。，；！？"
_LONGEST_RESTATEMENT = 400


class Traces:
    """The wordings of one fact, from every version of its record.

    Wordings are removed wherever they stand. A sentence that has all the fact's terms restates it,
    and one that has most of them mentions it.
    """

    def __init__(self, versions: Sequence[Record], kept: Iterable[Record]) -> None:
        self._wordings = _wordings(versions)
        self._terms = [found for r in versions if (found := frozenset(terms(r.text)))]
        # Words that another record rests on stay, unless they are this fact's own.
        self._theirs = _wordings(kept) - self._wordings
        self._compile()

    def add_restatements(self, texts: Iterable[str]) -> None:
        """Also remove the sentences of these texts, such as replies, that say the fact again."""
        for sentence, found in self._near(texts):
            if len(sentence) <= _LONGEST_RESTATEMENT and any(
                len(fact) > 1 and fact <= found for fact in self._terms
            ):
                self._wordings.add(sentence.strip(_EDGE))
        self._compile()

    def _compile(self) -> None:
        longest_first = sorted(self._wordings | self._longer(), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern, longest_first)) or "(?!)", re.IGNORECASE)
        self._spared = {_plain(w) for w in self._longer()}

    def _longer(self) -> set[str]:
        """Other facts that merely contain a short wording: "tea" in "Ana sells tea"."""
        short = [w.casefold() for w in self._wordings if len(terms(w)) < 2]
        return {theirs for theirs in self._theirs if any(w in theirs.casefold() for w in short)}

    def remove(self, text: str) -> str:
        """`text` with a placeholder for each wording; the same object if it has none."""
        new = self._pattern.sub(
            lambda found: found[0] if _plain(found[0]) in self._spared else PLACEHOLDER, text
        )
        return text if new == text else new

    def is_in(self, text: str) -> bool:
        return self.remove(text) is not text

    def is_mentioned_in(self, text: str) -> bool:
        return any(self._near([text]))

    def _near(self, texts: Iterable[str]) -> Iterator[tuple[str, frozenset[str]]]:
        for text in texts:
            if self._shares_most(frozenset(terms(text))):
                for sentence in _SENTENCE.split(text):
                    if self._shares_most(found := frozenset(terms(sentence))):
                        yield sentence, found

    def _shares_most(self, found: frozenset[str]) -> bool:
        return any(2 * len(fact & found) > len(fact) for fact in self._terms)


def _wordings(records: Iterable[Record]) -> set[str]:
    texts = (text for r in records for text in (r.text, *(source.quote for source in r.sources)))
    pieces = (piece for text in texts for piece in text.split(PLACEHOLDER))
    return {wording for piece in pieces if (wording := piece.strip(_EDGE))}


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").split())


def _pattern(wording: str) -> str:
    """Matches whatever the spacing and the apostrophes, but not inside a longer word."""
    body = r"(?:\s|\\n)+".join(re.sub("['’]", "['’]", re.escape(word)) for word in wording.split())
    before = (
        r"(?:(?<![A-Za-z0-9])|(?<=\\n))" if wording[0].isascii() and wording[0].isalnum() else ""
    )
    after = r"(?![A-Za-z0-9])" if wording[-1].isascii() and wording[-1].isalnum() else ""
    return before + body + after
