"""What is public stays. A release may add lines to `fixtures/api.txt`, and never take one away.

After adding to the API: python -m tests.test_api > tests/fixtures/api.txt
"""

import dataclasses
import enum
import inspect
from pathlib import Path

import memwell


def parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        how = place if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "keyword"
        needed = ", required" if parameter.default is parameter.empty else ""
        if parameter.name != "self":
            yield f"{name}({parameter.name}: {how}{needed})"


def surface():
    for name in memwell.__all__:
        yield name
        thing = getattr(memwell, name)
        if issubclass(thing, enum.Enum):
            yield from (f"{name}.{member.name} = {member.value}" for member in thing)
        elif dataclasses.is_dataclass(thing) or issubclass(thing, dict):
            yield from (f"{name}.{field}" for field in thing.__annotations__)
        elif not issubclass(thing, Exception):
            for member, value in vars(thing).items():
                public = member == "__init__" or not member.startswith("_")
                if public and inspect.isfunction(value):
                    yield from parameters(f"{name}.{member}", value)
                elif public:
                    yield f"{name}.{member}"


def test_the_public_api_is_the_pinned_one():
    pinned = (Path(__file__).parent / "fixtures/api.txt").read_text().splitlines()
    assert sorted(surface()) == pinned


def test_every_method_of_a_user_has_an_async_twin():
    methods = {n: m for n, m in vars(memwell.User).items() if not n.startswith("_")}
    blocking = [name for name, method in methods.items() if not inspect.iscoroutinefunction(method)]
    assert all(inspect.iscoroutinefunction(methods["a" + name]) for name in blocking)
    assert len(methods) == 2 * len(blocking)


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
