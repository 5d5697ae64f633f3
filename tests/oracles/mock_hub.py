"""A model hub on loopback, which sends large files from a second host as the public one does."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPOSITORY = "owner/name"
PAGE_SIZE = 4


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def is_large(path):
    return path.endswith((".safetensors", ".gguf"))


def content_hash(path, data):
    return hashlib.sha256(data).hexdigest() if is_large(path) else git_hash(data)


class MockHub:
    def __init__(self, files, storage_address="127.0.0.2"):
        self.files = files
        self.token = None  # Gates the repository.
        self.hides_hashes = False  # From those without the token.
        self.honours_ranges = True
        self.cuts = []  # Each download of a large file takes one, and breaks after that many bytes.
        self.statuses = []  # Or takes one of these, and answers only that.
        self.served = {}  # Contents to send in place of a file's own.
        self.edit_entry = lambda entry: entry
        self.requests = []  # (host, path, headers), where host is "hub" or "storage".
        self._servers = []
        self.url = self._serve("127.0.0.1", "hub", self._hub)
        self.storage_url = self._serve(storage_address, "storage", self._storage)
        self.link_url = self.url  # Where further pages of a listing are said to be.

    @property
    def commit(self):
        return git_hash(repr(sorted(self.files.items())).encode())

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def downloads(self):
        return [
            path.split("/", 5)[5] for host, path, _ in self.requests if host == "hub" and "/resolve/" in path
        ]

    def ranges(self):
        return [headers.get("Range") for host, _, headers in self.requests if host == "storage"]

    def _serve(self, address, host, answer):
        requests = self.requests

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                requests.append((host, unquote(url.path), self.headers))
                status, headers, body = answer(unquote(url.path), parse_qs(url.query), self.headers)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            def do_HEAD(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer((address, 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._servers.append(server)
        return f"http://{address}:{server.server_port}"

    def _hub(self, path, query, headers):
        is_stranger = self.token is not None and headers.get("Authorization") != f"Bearer {self.token}"
        if path == f"/api/models/{REPOSITORY}/revision/main":
            return 200, {}, json.dumps({"id": REPOSITORY, "sha": self.commit}).encode()
        if path == f"/api/models/{REPOSITORY}/tree/{self.commit}":
            return self._tree_page(path, int(query.get("cursor", [0])[0]), is_stranger and self.hides_hashes)
        if not path.startswith(f"/{REPOSITORY}/resolve/"):
            return 401, {"X-Error-Message": "Invalid username or password."}, b"{}"
        if is_stranger:
            return 401, {"X-Error-Code": "GatedRepo"}, b"Access is restricted."
        name = path.split("/", 5)[5]
        tag = f'"{content_hash(name, self.files[name])}"'
        if not is_large(name):
            return 200, {"ETag": tag, "X-Repo-Commit": self.commit}, self.served.get(name, self.files[name])
        linked = {"X-Linked-Etag": tag, "X-Linked-Size": len(self.files[name]), "X-Repo-Commit": self.commit}
        return 302, {"Location": f"{self.storage_url}/{quote(name)}", **linked}, b"Found."

    def _tree_page(self, path, first, hide_hashes):
        entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": "onnx"}]
        for name, data in self.files.items():
            entry = {"type": "file", "oid": git_hash(data), "size": len(data), "path": name}
            if is_large(name):
                entry["oid"] = git_hash(b"a pointer to " + data)
                entry["lfs"] = {
                    "oid": "*" * 64 if hide_hashes else content_hash(name, data),
                    "size": len(data),
                    "pointerSize": 134,
                }
            entries.append(self.edit_entry(entry))
        end = first + PAGE_SIZE
        link = {"Link": f'<{self.link_url}{path}?recursive=true&cursor={end}>; rel="next"'}
        return 200, link if end < len(entries) else {}, json.dumps(entries[first:end]).encode()

    def _storage(self, path, _query, headers):
        if self.statuses:
            return self.statuses.pop(0), {}, b"An error page."
        data = self.served.get(path[1:], self.files[path[1:]])
        status, fields = 200, {"ETag": '"not-the-hash"'}
        if self.honours_ranges and "Range" in headers:
            first = int(headers["Range"].removeprefix("bytes=").removesuffix("-"))
            status, fields["Content-Range"] = 206, f"bytes {first}-{len(data) - 1}/{len(data)}"
            data = data[first:]
        return (
            status,
            {**fields, "Content-Length": len(data)},
            data[: self.cuts.pop(0)] if self.cuts else data,
        )
