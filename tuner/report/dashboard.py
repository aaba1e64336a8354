"""Serving a sweep through optuna-dashboard, on loopback and behind a token, with no way to write to its journal."""

import secrets
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from socketserver import ThreadingMixIn
from typing import Any
from urllib.parse import parse_qs
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import WSGIApplication

import optuna

from tuner.report.study_view import StudyView
from tuner.sweep.folder import SweepFolder
from tuner.system.errors import InputError
from tuner.system.extras import require_extra
from tuner.system.lease import live_holder

_LOCAL_NAMES = ("127.0.0.1", "localhost")


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Following:
    """optuna-dashboard on a view of the sweep, which is made anew when the sweep has changed."""

    def __init__(self, folder: SweepFolder) -> None:
        self._path, self._journal, self._lock = folder.path, folder.journal, threading.Lock()
        self._seen: object = None
        self._refresh()

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        with self._lock, suppress(InputError):  # The last view stands while the folder cannot be read.
            self._refresh()
        return self._application(environ, start_response)

    def _refresh(self) -> None:
        import optuna_dashboard

        now = self._journal.exists() and self._journal.stat().st_size, bool(live_holder(self._path))
        if now != self._seen:
            optuna.logging.set_verbosity(optuna.logging.ERROR)
            self._application: WSGIApplication = optuna_dashboard.wsgi(StudyView(SweepFolder.open(self._path)))
            self._seen = now


def _has_token(environ: dict[str, Any], cookie: str, token: str) -> bool:
    """The address has it at first, and the browser's cookie from then on."""
    cookies = (each.strip().partition("=") for each in environ.get("HTTP_COOKIE", "").split(";"))
    offered = parse_qs(environ.get("QUERY_STRING", "")).get("token", [])
    offered += [value for name, _, value in cookies if name == cookie]
    return any(secrets.compare_digest(each.encode(), token.encode()) for each in offered)


def serve_dashboard(folder: SweepFolder, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` gets the address, with its token."""
    require_extra("dashboard", "optuna_dashboard")
    dashboard = _Following(folder)
    # A host's cookies are shared between its ports, so each dashboard has a name of its own.
    token, cookie = secrets.token_hex(24), f"tuner-{secrets.token_hex(4)}"

    def guarded(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # Checking the name keeps out a web page that points its own domain at 127.0.0.1.
        is_local = environ.get("HTTP_HOST", "").split(":")[0] in _LOCAL_NAMES
        if environ["REQUEST_METHOD"] in ("GET", "HEAD") and is_local and _has_token(environ, cookie, token):
            remember = "Set-Cookie", f"{cookie}={token}; Path=/; HttpOnly; SameSite=Strict"
            return dashboard(
                environ, lambda status, headers, *rest: start_response(status, [*headers, remember], *rest)
            )
        start_response("403 Forbidden", [("Content-Type", "application/json")])
        return [b'{"reason": "This dashboard is read-only, and answers only at the address that it printed."}']

    try:
        server = make_server("127.0.0.1", port, guarded, _Server, _Quiet)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    with server:
        on_ready(f"http://127.0.0.1:{server.server_port}/?token={token}")
        server.serve_forever()
