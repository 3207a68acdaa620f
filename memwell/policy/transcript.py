"""A hash chain over a thread's messages, kept up to date at the cost of one cheap pass a call."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage

from memwell.policy.exchanges import role_of
from memwell.policy.sizes import as_json, calls_of, fingerprint, text_of


@dataclass(frozen=True, slots=True)
class Chain:
    """`links[n]` identifies the first n messages in any process; `keys` are their fingerprints.

    Message ids play no part, since a client that sends the whole history may make up new ones.
    """

    keys: list[int] = field(default_factory=list)
    links: list[bytes] = field(default_factory=lambda: [b""])

    def follow(self, messages: Sequence[BaseMessage]) -> Chain:
        """The chain of `messages`. Only those after the first difference are hashed again."""
        keys = list(map(fingerprint, messages))
        same = len(self.keys)
        if keys[:same] != self.keys:
            pairs = enumerate(zip(keys, self.keys, strict=False))
            same = next((at for at, (new, old) in pairs if new != old), len(keys))
        links = self.links[: same + 1]
        for message in messages[same:]:
            calls = [(call["name"], call["args"]) for call in calls_of(message)]
            said = (
                role_of(message),
                message.__dict__.get("status", ""),
                as_json(calls) if calls else "",
                text_of(message),
            )
            data = links[-1] + "\0".join(said).encode(errors="surrogatepass")
            links.append(hashlib.sha256(data).digest()[:16])
        return Chain(keys, links)
