"""The shopping agent: HTTP tools, and memwell's middleware under a small budget."""

from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from langchain.agents import create_agent

from examples.shopping.stand_in import StandIn
from memwell import Budget, Memory

SYSTEM = (
    "You shop for the user. Read a product's page and all its reviews before you add it. "
    "Check out only if the cart charges the price that the product's page gave."
)


class Browser:
    """Its public methods are the agent's tools."""

    def __init__(self, site):
        self.site, self.address = site, "/"
        self._open = build_opener(ProxyHandler({})).open

    def _fetch(self, method, path, **fields):
        query = urlencode({name: value for name, value in fields.items() if value})
        self.address = f"{path}?{query}".rstrip("?")
        try:
            reply = self._open(Request(self.site + self.address, method=method), timeout=120)
        except HTTPError as refusal:
            reply = refusal  # its body is returned like any other: memwell sees that it is an error
        with reply:
            return reply.read().decode()

    def search(self, query: str) -> str:
        """Find products."""
        return self._fetch("GET", "/search", q=query)

    def open_product(self, sku: str) -> str:
        """Read a product's page."""
        return self._fetch("GET", "/product", sku=sku)

    def read_reviews(self, sku: str, page: int) -> str:
        """Read one page of a product's reviews."""
        return self._fetch("GET", "/reviews", sku=sku, page=page)

    def add_to_cart(self, sku: str, delivery: str = "") -> str:
        """Put a product in the cart."""
        return self._fetch("POST", "/cart", sku=sku, delivery=delivery)

    def view_cart(self) -> str:
        """See what the cart charges."""
        return self._fetch("GET", "/cart")

    def checkout(self) -> str:
        """Pay for the cart."""
        return self._fetch("POST", "/checkout")


def shop(database, site, model, trip, request):
    """Run one trip. With no `request`, go on from the trip's last checkpoint."""
    browser = Browser(site)
    tools = [browser.search, browser.open_product, browser.read_reviews]
    tools += [browser.add_to_cart, browser.view_cart, browser.checkout]
    config = {"configurable": {"user_id": "ada", "thread_id": trip, "workflow_id": trip}}
    with Memory(database, budget=Budget(window=4_000, memories=800)) as memory:
        agent = create_agent(
            model or StandIn(),
            tools,
            system_prompt=SYSTEM,
            middleware=[memory.middleware(context=lambda: {"url": browser.address})],
            checkpointer=memory.checkpointer,
        )
        start = {"messages": request} if request else None
        for update in agent.stream(start, config, stream_mode="updates", durability="sync"):
            for message in update.get("model", {}).get("messages", ()):
                if message.text:
                    print(f"  {message.text}", flush=True)
                for call in message.tool_calls:
                    print(f"  > {call['name']} {call['args']}", flush=True)
