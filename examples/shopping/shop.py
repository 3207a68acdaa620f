"""A small shop on localhost: HTML pages, a JSON cart, and one rule that a newcomer trips over."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from urllib.parse import parse_qsl, urlsplit

REVIEW_PAGES = 8
_REMARKS = [
    f"The {part} {verdict}, and I have used it {when}."
    for when, part, verdict in product(
        ["every morning", "since the spring", "at work", "on holiday", "for guests", "with care"],
        ["lid", "handle", "finish", "base", "switch", "cable", "box", "manual"],
        ["feels solid", "looks as pictured", "could be better", "is easy to clean"],
    )
]


class Shop(ThreadingHTTPServer):
    """Serves while it is entered. Clear `cart_opens` to make the cart's page hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pages)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stock = {"K-104": ["Copper kettle", 39.90], "T-220": ["Steel toaster", 54.50]}
        self.cart, self.orders, self.refusals = [], [], 0
        self.cart_asked, self.cart_opens = threading.Event(), threading.Event()
        self.cart_opens.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.cart_opens.set()
        self.shutdown()
        self.server_close()

    def answer(self, method, path, fields):
        """The status and the body: text for a page, anything else for JSON."""
        sku = fields.get("sku")
        match method, path:
            case "GET", "/search":
                words = fields.get("q", "").lower().split()
                hits = [
                    s for s, (name, _) in self.stock.items() if name.lower().split()[-1] in words
                ]
                return 200, [{"sku": sku, "name": self.stock[sku][0]} for sku in hits]
            case "GET", "/product" if sku in self.stock:
                name, price = self.stock[sku]
                return 200, _page(name, [f"Price: €{price:.2f}", *_REMARKS[:12]])
            case "GET", "/reviews" if sku in self.stock:
                page = int(fields.get("page", 1))
                more = f"Next page: {page + 1}" if page < REVIEW_PAGES else "That was all."
                return 200, _page("Reviews", [*_REMARKS[page - 1 :: REVIEW_PAGES], more])
            case "POST", "/cart" if sku in self.stock:
                if fields.get("delivery") not in ("standard", "express"):
                    self.refusals += 1
                    return 400, {"error": "delivery is required: standard or express"}
                self.cart.append(sku)
                return 200, {"added": sku}
            case "GET", "/cart":
                self.cart_asked.set()
                self.cart_opens.wait()
                lines = [(sku, *self.stock[sku]) for sku in self.cart]
                return 200, [{"sku": s, "name": n, "charged": f"{p:.2f}"} for s, n, p in lines]
            case "POST", "/checkout" if self.cart:
                self.orders.append(self.cart)
                self.cart = []
                return 200, {"order": f"ORD-{7000 + len(self.orders)}"}
        return 404, {"error": "not found"}


def _page(title, paragraphs):
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return f"<html><body><nav><a href='/'>Home</a></nav><h1>{title}</h1>{body}</body></html>"


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        status, body = self.server.answer(
            self.command, address.path, dict(parse_qsl(address.query))
        )
        is_page = isinstance(body, str)
        try:
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if is_page else "application/json")
            self.end_headers()
            self.wfile.write((body if is_page else json.dumps(body)).encode())
        except ConnectionError:
            pass  # the shopper was killed while it waited

    do_POST = do_GET

    def log_message(self, *message):
        pass
