"""Reports and figures over loopback, since a page that Dagster serves cannot link to a file."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from triggerscope.workspace import Workspace

HOST = "127.0.0.1"
_SERVED = re.compile(r"/[A-Za-z0-9][\w.-]*/(report\.html|figures/\w+\.png)", re.ASCII)


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self) -> Any:
        # Another site that points its own name at loopback must not be able to read a report.
        is_local = self.headers.get("Host", "").rpartition(":")[0] in (HOST, "localhost")
        if is_local and _SERVED.fullmatch(self.path):
            return super().send_head()
        self.send_error(404)
        return None

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving_reports(workspace: Workspace, port: int) -> Iterator[str]:
    """Gives the server's address. If the port is taken, it uses any free one."""
    handler = partial(_Handler, directory=str(workspace.root / "data" / "artifacts"))
    try:
        server = ThreadingHTTPServer((HOST, port), handler)
    except (OSError, OverflowError):
        server = ThreadingHTTPServer((HOST, 0), handler)
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()
