"""A stand-in for the W&B server on loopback. It keeps what the real client sends, and can be made to fail."""

import gzip
import json
import os
import re
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest
import wandb

KEY = "0123456789" * 4


@dataclass
class ReceivedRun:
    project: str = ""
    group: str = ""
    job_type: str = ""
    tags: list = field(default_factory=list)
    config: dict = field(default_factory=dict)
    lines: dict = field(default_factory=dict)  # by offset, so that what is sent again replaces itself
    files: dict = field(default_factory=dict)
    exit_code: int | None = None

    def curve(self, key):
        return [row[key] for _, row in sorted(self.lines.items()) if key in row]

    def file(self, key):
        """The table or image logged under this key, which must have arrived under the name that the log gives."""
        (logged,) = self.curve(key)
        assert "artifact_path" not in logged
        assert len(self.files[logged["path"]]) == logged["size"]
        return self.files[logged["path"]]

    def table(self, key):
        return json.loads(self.file(key))["data"]


class Server(ThreadingHTTPServer):
    """`fault` is None, an HTTP status, "hang" or "drop". It strikes the requests whose path holds `faulty_path`."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        self.fault, self.faulty_path = None, ""
        self.runs, self.views, self.unknown, self.requests = {}, [], [], []
        self.announced = set()  # the runs that the client tried to start, whatever the answer

    def finished(self, job_type):
        return [run for run in self.runs.values() if (run.job_type, run.exit_code) == (job_type, 0)]

    def graphql(self, query, variables):
        match re.search(r"(?:query|mutation)\s+(\w+)", query)[1]:
            case "Viewer" | "GetViewer" | "GetDefaultEntity":
                return {"viewer": {"id": "1", "entity": "lab", "username": "lab", "teams": {"edges": []}}}
            case "ServerFeaturesQuery" | "ServerInfo":
                return {"serverInfo": {"features": []}}
            case "RunStoppedStatus":
                return {"project": {"run": {"stopped": False}}}
            case "UpsertBucket":
                return {"upsertBucket": {"bucket": self._upsert(variables)}}
            case "CreateRunFiles":
                address = f"{self.url}/upload/{variables['run']}"
                files = [{"name": name, "uploadUrl": f"{address}/{quote(name)}"} for name in variables["files"]]
                return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}
            case "UpsertView2":
                self.views.append(variables)
                return {"upsertView": {"view": {"id": "1", "name": variables["name"]}, "inserted": True}}
            case other:
                self.unknown.append(other)
                return {}

    def _upsert(self, variables):
        name = variables.get("name") or variables["id"]
        run = self.runs.setdefault(name, ReceivedRun())
        for own, sent in {"project": "project", "group": "groupName", "job_type": "jobType", "tags": "tags"}.items():
            setattr(run, own, variables.get(sent) or getattr(run, own))
        run.config |= {key: item["value"] for key, item in json.loads(variables.get("config") or "{}").items()}
        return {"id": name, "name": name, "project": {"id": "1", "name": run.project, "entity": {"name": "lab"}}}

    def stream(self, name, sent):
        run, history = self.runs[name], sent.get("files", {}).get("wandb-history.jsonl")
        if history:
            run.lines |= dict(enumerate(map(json.loads, history["content"]), history["offset"]))
        if sent.get("complete"):
            run.exit_code = sent["exitcode"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        server.requests.append(body)
        if b"UpsertBucket" in body:
            server.announced.add(json.loads(body)["variables"]["name"])
        match server.fault if server.faulty_path in self.path else None, unquote(self.path).split("/")[1:]:
            case "hang", _:
                server.closing.wait(60)
            case "drop", _:
                pass
            case int(status), _:
                self._answer(status)
            case _, ["upload", run, *name]:
                server.runs[run].files["/".join(name)] = body
                self._answer(200)
            case _ if self.headers["Authorization"] != f"Basic {b64encode(f'api:{KEY}'.encode()).decode()}":
                self._answer(401)
            case _, ["graphql"]:
                sent = json.loads(body)
                self._answer(200, data=server.graphql(sent["query"], sent.get("variables")))
            case _, ["files", _, _, run, "file_stream"]:
                server.stream(run, json.loads(body))
                self._answer(200)
            case _:
                server.unknown.append(self.path)
                self._answer(404)

    do_PUT = do_GET = do_POST

    def _answer(self, status, **content):
        with suppress(ConnectionError):  # the client gave up
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def stand_in(home):
    """While it serves, the client knows of no other server, key or folder, and neither do its child processes."""
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        wandb.teardown()  # it reads the environment once
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        variables = {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": KEY, "WANDB_ERROR_REPORTING": "false"}
        variables |= {name: str(home / name) for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR")}
        variables |= {"NETRC": str(home / "netrc"), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        for name, value in variables.items():
            patch.setenv(name, value)
        try:
            yield server
        finally:
            server.closing.set()
            wandb.teardown()
            server.shutdown()
