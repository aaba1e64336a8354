"""Serving a sweep through optuna-dashboard, on loopback, with no way to write to its journal."""

from collections.abc import Callable, Iterable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import WSGIApplication

from tuner.errors import InputError
from tuner.extras import require_extra
from tuner.results.folder import SweepFolder
from tuner.results.journal import read_only_storage

_LOCAL_NAMES = ("127.0.0.1", "localhost")


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve_dashboard(folder: SweepFolder, port: int, on_ready: Callable[[str], None]) -> None:
    require_extra("dashboard", "optuna_dashboard")
    import optuna_dashboard

    dashboard: WSGIApplication = optuna_dashboard.wsgi(read_only_storage(folder))

    def guarded(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # Checking the name keeps out a web page that points its own domain at 127.0.0.1.
        if environ["REQUEST_METHOD"] in ("GET", "HEAD") and environ.get("HTTP_HOST", "").split(":")[0] in _LOCAL_NAMES:
            return dashboard(environ, start_response)
        start_response("403 Forbidden", [("Content-Type", "application/json")])
        return [b'{"reason": "This dashboard is read-only, and answers only as localhost."}']

    try:
        server = make_server("127.0.0.1", port, guarded, _Server, _Quiet)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    with server:
        on_ready(f"http://127.0.0.1:{server.server_port}/")
        server.serve_forever()
