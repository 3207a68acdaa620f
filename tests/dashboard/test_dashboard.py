import shutil
import threading
import urllib.error
import urllib.request
from urllib.parse import urlencode, urlsplit

import pytest

from memwell import ConfigError
from memwell.dashboard.server import listen
from tests.support.agents import as_, say, with_middleware
from tests.support.models import ScriptedModel
from tests.support.postgres import tables_holding

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def address(memory, open_memory):
    worker = open_memory()  # the dashboard shows what another process did
    agent = with_middleware(worker, ScriptedModel())
    for text in ("I live in Oslo. Priya is my manager.", "I moved to Porto."):
        say(agent, text, as_("ada", f"thread {MARKUP}"))
    worker.user("ada").remember(f"My banner is {MARKUP} \ud800", project=MARKUP)
    worker.user(MARKUP).remember("I like tea.")
    worker.flush()
    server, address = listen(memory, 0)
    threading.Thread(target=server.serve_forever, args=(0.05,)).start()
    yield address
    server.shutdown()


def get(address, data=None, **headers):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(address, data, headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_nothing_is_served_or_forgotten_without_the_token(address, memory):
    parts = urlsplit(address)
    assert parts.hostname == "127.0.0.1"
    record = memory.user("ada").records()[0]
    for path in ("/", "/wrong/", "/wrong/memories?user=ada", "/static/style.css"):
        status, body = get(f"http://{parts.netloc}{path}")
        assert status == 403 and parts.path.strip("/") not in body
    form = urlencode({"id": record.id}).encode()
    assert get(f"http://{parts.netloc}/wrong/forget?user=ada", form)[0] == 403
    assert get(address, Host="elsewhere.example")[0] == 400
    assert memory.user("ada").history(record.id)


def test_stored_text_is_escaped_on_every_page(address, memory):
    banner = memory.user("ada").records()[-1]
    for page in ("?", "memories?", "threads?", "recall?query=banner&", f"record?id={banner.id}&"):
        status, body = get(f"{address}{page}user=ada")
        assert status == 200 and "&lt;img" in body and "<img" not in body, page


@pytest.mark.parametrize("page", ["memories", "?hours=0", "recall?user=a&query=b&strategy=c"])
def test_bad_input_is_explained(address, page):
    status, body = get(address + page)
    assert status == 400 and 'class="warning"' in body


def test_a_port_in_use_is_named(address, memory):
    with pytest.raises(ConfigError, match="Cannot listen on port"):
        listen(memory, urlsplit(address).port)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_finds_a_memory_sees_why_it_ranks_and_forgets_it(address, url, schema):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requested, complaints = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        expect(page.locator("figure", has_text="Claims admitted")).to_contain_text("100%")
        page.get_by_role("link", name="ada", exact=True).click()
        expect(page.locator(".graph")).to_contain_text("Priya")
        page.get_by_role("link", name="Threads").click()
        expect(page.locator("table")).to_contain_text("of 25,000 tokens")
        page.get_by_role("link", name="Recall").click()
        page.get_by_label("Query").fill("Porto")
        page.get_by_role("button", name="Recall").click()
        expect(page.locator(".legend").first).to_contain_text("keyword")
        page.get_by_role("link", name="Porto").click()
        expect(page.locator("table").first).to_contain_text("Oslo")
        page.get_by_text("Forget this memory").click()
        assert tables_holding(url, schema, "Porto")
        page.get_by_role("button", name="Forget for good").click()
        expect(page.locator("main")).to_contain_text("verified by reading")
    assert not tables_holding(url, schema, "Porto")
    assert all(each.startswith(address) for each in requested) and not complaints
