"""A loopback server that speaks the Hub's protocol, with a second host for large files and faults on demand."""

import base64
import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_madeUpForTests"
_LARGE = 10_000


def connect(bench, hub, token=TOKEN):
    home = str(bench.scratch / "hf")
    bench.environment |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HUB_DISABLE_XET": "1"}
    bench.environment |= {"HF_HOME": home, "HF_HUB_CACHE": home}
    return bench


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)
    head: str = ""

    @property
    def files(self):
        return self.commits.get(self.head, {})

    def commit(self, files):
        previous, self.head = self.files, hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[self.head] = {**previous, **files}
        return self.head

    def find(self, revision):
        return self.head if revision == "main" else next((c for c in self.commits if c.startswith(revision)), None)


class Hub:
    """`faults` maps a pattern of "METHOD path" to what its next requests get: a status, or a function to call.

    `advice` holds the headers of such an answer.
    """

    def __init__(self):
        self.repos, self.blobs, self.faults, self.requests, self.storage_headers = {}, {}, {}, [], []
        self.advice = {"Retry-After": "0"}
        self._servers = [self._serve(self._hub), self._serve(self._storage)]
        self.url = f"http://127.0.0.1:{self._servers[0].server_port}"
        self.storage = f"http://localhost:{self._servers[1].server_port}"

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, name, folder):
        return self.repos.setdefault(name, Repo()).commit({file.name: file.read_bytes() for file in folder.iterdir()})

    def _serve(self, route):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
                if len(body) < length:
                    return  # Real storage keeps nothing of an upload that was cut off.
                path = unquote(urlsplit(self.path).path)
                status, content, headers = hub._fault(f"{self.command} {path}") or route(self, path, body)
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                with suppress(OSError):
                    self.send_response(status)
                    for name, value in {"Content-Length": len(data), **headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(data if self.command != "HEAD" else b"")

            do_GET = do_HEAD = do_POST = do_PUT = answer

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        return server

    def _fault(self, request):
        self.requests.append(request)
        for pattern, queue in self.faults.items():
            if queue and re.search(pattern, request):
                fault = queue.pop(0)
                if status := fault() if callable(fault) else fault:
                    return status, {"error": "injected"}, self.advice
        return None

    def _storage(self, request, path, body):
        self.storage_headers.append(dict(request.headers))
        if request.command == "PUT":
            self.blobs[path[1:]] = body
        return 200, self.blobs[path[1:]] if request.command != "PUT" else b"", {}

    def _hub(self, request, path, body):
        known = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if request.command == "POST" and not known:
            return 401, {"error": "Invalid credentials"}, {}
        if path == "/api/validate-yaml":
            return 200, {"errors": [], "warnings": []}, {}
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        match = re.match(
            r"/(?:api/(?:resolve-cache/)?)?(?:datasets/|models/)?([^/]+/[^/]+?)(?:\.git)?(?:/(.*))?$", path
        )
        repo = self.repos.get(match[1]) if match else None
        if not repo or (repo.private and not known):
            return 404 if known else 401, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"}
        if "resolve-cache" in path:
            return self._file(repo, match[1], *match[2].split("/", 1), redirected=True)
        action, revision, rest = [*(match[2] or "revision/main").split("/", 2), "", ""][:3]
        if action == "info":
            return self._batch(json.loads(body))
        if not (commit := repo.find(revision)):
            return 404, {"error": "Invalid rev id"}, {"X-Error-Code": "RevisionNotFound"}
        files = repo.commits[commit]
        if action == "revision":
            siblings = [{"rfilename": name} for name in files]
            return 200, {"id": match[1], "sha": commit, "private": repo.private, "siblings": siblings}, {}
        if action == "tree":
            return 200, [{"type": "file", "path": n, "size": len(d), "oid": _sha(d)} for n, d in files.items()], {}
        if action == "preupload":
            modes = [
                {"path": f["path"], "uploadMode": "lfs" if f["size"] > _LARGE else "regular", "shouldIgnore": False}
                for f in json.loads(body)["files"]
            ]
            return 200, {"files": modes}, {}
        if action == "commit":
            return self._commit(repo, match[1], body)
        if repo.gated and not known:
            return 401, {"error": "Access to this model is restricted"}, {"X-Error-Code": "GatedRepo"}
        return self._file(repo, match[1], commit, rest)

    def _create(self, wanted):
        name = f"{wanted['organization']}/{wanted['name']}"
        status = 409 if name in self.repos else 200
        if status == 200:
            self.repos[name] = Repo(private=wanted.get("private", wanted.get("visibility") == "private"))
            self.repos[name].commit({})
        return status, {"url": f"{self.url}/datasets/{name}"}, {}

    def _batch(self, wanted):
        def actions(oid):
            return {} if oid in self.blobs else {"actions": {"upload": {"href": f"{self.storage}/{oid}"}}}

        return 200, {"transfer": "basic", "objects": [{**o, **actions(o["oid"])} for o in wanted["objects"]]}, {}

    def _commit(self, repo, name, body):
        values = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] != "header"]
        commit = repo.commit(
            {v["path"]: self.blobs[v["oid"]] if "oid" in v else base64.b64decode(v["content"]) for v in values}
        )
        return 200, {"commitUrl": f"{self.url}/datasets/{name}/commit/{commit}", "commitOid": commit}, {}

    def _file(self, repo, name, commit, path, redirected=False):
        """As on the Hub, a small file redirects within the host, and a large one to another."""
        if (data := repo.commits[commit].get(path)) is None:
            return 404, {"error": "Entry not found"}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{_sha(data)}"', "X-Linked-Size": len(data)}
        if len(data) > _LARGE:
            self.blobs[_sha(data)] = data
            return 302, b"", {**headers, "Location": f"{self.storage}/{_sha(data)}?signature=a%2Fb"}
        if not redirected:
            return 307, b"", {**headers, "Location": f"/api/resolve-cache/datasets/{name}/{commit}/{path}"}
        return 200, data, {"X-Repo-Commit": commit, "ETag": f'"{_sha(data)}"'}


def _sha(data):
    return hashlib.sha256(data).hexdigest()
