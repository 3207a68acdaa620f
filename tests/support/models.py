"""Stand-ins for a chat model and an embedder, which record what they are given."""

import re
import zlib

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field


class ScriptedModel(BaseChatModel):
    """Gives its `replies` in turn, then `default`.

    A reply is text, an AIMessage, an exception to raise, or a function of the prompt that returns
    one of these.
    """

    replies: list = Field(default_factory=list)
    default: object = "Noted."
    prompts: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    @property
    def last_prompt(self):
        return "\n".join(message.text for message in self.prompts[-1])

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.prompts.append(list(messages))
        reply = self.replies.pop(0) if self.replies else self.default
        if callable(reply):
            reply = reply(messages)
        if isinstance(reply, BaseException):
            raise reply
        message = AIMessage(reply) if isinstance(reply, str) else reply.model_copy()
        return ChatResult(generations=[ChatGeneration(message=message)])


def calls(*tool_calls):
    """An AIMessage that calls tools, each given as (id, name, arguments)."""
    return AIMessage("", tool_calls=[{"id": i, "name": n, "args": a} for i, n, a in tool_calls])


class HashEmbeddings(Embeddings):
    """Texts that share words get near vectors. Raises for a text that `fails_on` accepts."""

    def __init__(self, dimensions=64, fails_on=lambda text: False):
        self.dimensions, self.fails_on, self.seen = dimensions, fails_on, []

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        self.seen.append(text)
        if self.fails_on(text):
            raise ConnectionError("the embedder is down")
        vector = [1e-3] * self.dimensions
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % self.dimensions] += 1
        return vector
