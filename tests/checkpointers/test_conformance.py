import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"key": b"k" * 32, "cache_bytes": 0}, marks=pytest.mark.slow)],
    ids=["plain", "encrypted and uncached"],
)
async def test_passes_the_whole_conformance_suite(open_saver, options):
    saver = open_saver(**options)

    @checkpointer_test(name="memwell")
    async def checkpointer():
        yield saver

    results = (await validate(checkpointer)).results.values()

    assert [failure for result in results for failure in result.failures or []] == []
    assert sum(result.tests_passed for result in results) >= 81
