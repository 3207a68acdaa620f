"""Who may reach the dashboard.

The token is the first part of every path. A cookie would also be sent to other ports of this host,
and another site can't forge a form whose address it does not know.
"""

from __future__ import annotations

import secrets
import socket
from typing import Any

from flask import Flask, Response, abort, render_template, request
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from memwell.dashboard import charts
from memwell.dashboard.pages import pages
from memwell.errors import ConfigError, InputError, MemwellError
from memwell.memory import Memory

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class _Unlogged(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        """A request's line holds the token, and may hold a query."""


def listen(memory: Memory, port: int) -> tuple[BaseWSGIServer, str]:
    """A server that is bound but not yet serving, and its address with the token."""
    token = secrets.token_urlsafe(24)
    app = Flask(__package__ or __name__, static_url_path=f"/{token}/static")
    app.config |= {"TRUSTED_HOSTS": [_HOST, "localhost"], "MAX_CONTENT_LENGTH": 1 << 16}
    app.jinja_env.finalize = app.jinja_env.filters["encodable"] = _encodable
    app.jinja_env.filters |= {"figure": charts.shown, "when": "{:%Y-%m-%d %H:%M}".format}
    app.register_blueprint(pages(memory), url_prefix=f"/{token}")

    @app.before_request
    def check_token() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the address that `memwell dashboard` printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(MemwellError)
    def explain(error: MemwellError) -> tuple[str, int]:
        status = 400 if isinstance(error, InputError) else 503
        return render_template("error.html", error=error), status

    try:
        with socket.create_server((_HOST, port)) as bound:
            port = bound.getsockname()[1]
            server = make_server(
                _HOST, port, app, threaded=True, request_handler=_Unlogged, fd=bound.fileno()
            )
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on port {port} ({error.strerror}). Try another."
        ) from None
    return server, f"http://{_HOST}:{port}/{token}/"


def _encodable(value: object) -> object:
    """Stored text may hold a lone surrogate, which UTF-8 can't carry."""
    return value.encode(errors="replace").decode() if type(value) is str else value
