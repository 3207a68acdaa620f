"""What goes into a call's recalled block: the brief, the agent's own work, then what ranks best.

The block stands before the request, so a change to it costs the provider's prompt cache for the
whole tool loop. Within a loop it therefore stays as it is until there is news.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from memwell.checkpointers import PostgresCheckpointer
from memwell.nodes.calls import occasion
from memwell.nodes.flow import Flow
from memwell.nodes.prune import Request
from memwell.nodes.retrieve import Retriever
from memwell.nodes.services import Services, Turn
from memwell.nodes.steps import Stepper
from memwell.operations.reflect import progress_hits
from memwell.operations.resume import resume
from memwell.policy.block import Block, quote
from memwell.policy.brief import asks_to_continue
from memwell.policy.cache import BoundedCache
from memwell.policy.identity import Owner
from memwell.policy.prompt import Recaller
from memwell.records import Held, Hit, Recall
from memwell.stores.holdings import Holdings

_FRESH_CUE = 0.6  # above this, one of the latest messages names the step
_CLEAR_CUE = 0.75  # from this on, it does so by a code, an argument or several phrases


class _Shown(NamedTuple):
    epoch: int
    held: Held
    recall: Recall
    notices: list[str]


def _notices(work: Sequence[Hit]) -> list[str]:
    """The lines that hold only for now, such as the state and a lesson for the latest error."""
    return [hit.text for hit in work if not hit.parts]


def _has_news(work: Sequence[Hit], last: _Shown, asked: str) -> bool:
    """Whether the leading lines are worth a new block.

    A step is only if it was just named, and clearly so unless it served this request.
    """

    def is_named(hit: Hit) -> bool:
        is_current = hit.record and hit.record.details.get("occasion") == asked
        cue = hit.parts.get("cue", 0)
        return cue > _FRESH_CUE if is_current else cue >= _CLEAR_CUE

    named = filter(is_named, work)
    return _notices(work) != last.notices or any(h.text not in last.recall.text for h in named)


class Blocks:
    def __init__(
        self,
        services: Services,
        checkpointer: PostgresCheckpointer,
        retriever: Retriever,
        stepper: Stepper,
    ) -> None:
        self._services, self._checkpointer = services, checkpointer
        self._retriever, self._stepper = retriever, stepper
        self._shown: BoundedCache[tuple[UUID, str | None, str, int], _Shown]
        self._shown = BoundedCache(16 << 20)

    def for_call(self, turn: Turn, request: Request) -> Flow[Recaller]:
        """What fills the block, once the budget knows its size and what else is shown."""
        state = yield from self._stepper.state(turn)
        tools = [_tool_name(tool) for tool in request.tools]

        def block(tokens: int, held: Held) -> Recall:
            holdings = Holdings() if turn.incognito else self._services.ledger.read(turn.owner)
            work = self._stepper.lead(turn, holdings, tokens, held, tools, state)
            if not turn.incognito:
                return self._steady(turn, holdings, tokens, held, work)
            bare = Block(tokens, self._services.budget.counter)
            hits = [hit for hit in work if bare.add(hit.text)]
            text, size = bare.render()
            return Recall(text, size, hits[: len(bare)])

        return block

    def _steady(
        self, turn: Turn, holdings: Holdings, tokens: int, held: Held, work: list[Hit]
    ) -> Recall:
        owner, thread_id, project = turn.owner, turn.thread_id, turn.project
        asked, _ = occasion(turn)
        key = (owner.key, thread_id, asked, tokens)
        if (
            any(message.type == "tool" for message in turn.messages[-1:])
            and (last := self._shown.get(key))
            and last.epoch == holdings.epoch
            and not holdings.is_grantee  # a grant may be revoked without a new epoch here
            and last.held.message_ids <= held.message_ids
            and not _has_news(work, last, asked)
        ):
            return last.recall
        ranking = self._retriever.rank(
            owner, turn.request, project=project, thread_id=thread_id, work=False, profile=True
        )
        lead = [*self.lead(owner, turn.request, project, thread_id), *work]
        recall = ranking.block(tokens, held=held, lead=lead)
        size = 2 * len(recall.text) + 1000 * len(recall.hits) + 100 * len(held.message_ids)
        self._shown.put(key, _Shown(holdings.epoch, held, recall, _notices(work)), size + 500)
        return recall

    def lead(
        self, owner: Owner, query: str, project: str | None, thread_id: str | None = None
    ) -> list[Hit]:
        """The brief for "let's continue", and the digest for "what did I get done?"."""
        hits = progress_hits(self._services, owner, query)
        if asks_to_continue(query):
            brief = resume(self._services, self._checkpointer, owner, project or query, thread_id)
            hits = [Hit(quote(line), score=1.0) for line in brief.text.splitlines()] + hits
        return hits

    def discard(self, owner: Owner) -> None:
        self._shown.clear(lambda key: key[0] == owner.key)


def _tool_name(tool: Any) -> str:
    if isinstance(tool, Mapping):
        return str(tool.get("function", tool).get("name", ""))
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", ""))
