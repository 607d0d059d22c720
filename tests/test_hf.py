"""Stores and runs are read from hf://. The real client talks to a small stand-in for the Hub's HTTP API."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from factories import random_store
from huggingface_hub import ModelCard, constants
from modelling import tiny

from vog import files, hf
from vog.data.check import check
from vog.data.store import Store
from vog.errors import UserError
from vog.run import Run
from vog.synth.build import synthesize
from vog.training.api import evaluate, train

COMMIT = "c" * 40
ROUTE = re.compile(r"(?:/api)?/(?:models/)?((?:datasets/)?\w+/\w+)(?:/(revision|tree|resolve)/(\w+)/?(.*))?")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not (route := ROUTE.fullmatch(unquote(urlsplit(self.path).path))):
            return self.answer(404)
        name, action, revision, inner = route.groups()
        if self.server.status:
            return self.answer(self.server.status)
        if not (folder := self.server.folder / name).is_dir():
            return self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
        if revision not in (None, "main", COMMIT):
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "resolve":
            data = (folder / inner).read_bytes()
            self.server.fetched += [inner] * (self.command == "GET")
            return self.answer(
                200, data, {"X-Repo-Commit": revision, "ETag": hashlib.sha256(data).hexdigest()}
            )
        tree = [
            {"type": "file" if path.is_file() else "directory", "size": path.stat().st_size, "oid": "0"}
            | {"path": str(path.relative_to(folder))}
            for path in folder.rglob("*")
        ]
        self.answer(200, json.dumps(tree if action == "tree" else {"id": name, "sha": COMMIT}).encode())

    do_HEAD = do_GET

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.fetched, server.status = tmp_path / "hub", [], None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        yield server
        hf._repository.cache_clear()
        server.shutdown()


def test_an_uploaded_store_and_run_give_what_their_folders_give(hub, tmp_path):
    store, url = random_store(hub.folder / "datasets/me/data/small", 20), "hf://datasets/me/data/small"
    random_store(hub.folder / "datasets/me/data/other", 5)
    expected = train(tiny(), store, tmp_path / "local")
    run = hub.folder / "me/model"
    assert train(tiny(), url, run) == expected
    assert Run.open(run).store_url == url
    assert evaluate("hf://me/model@main", split="test") == evaluate(tmp_path / "local", split="test")
    assert check(url) == check(store.url)
    assert len(hub.fetched) == len(set(hub.fetched))
    assert not [name for name in hub.fetched if name.startswith(("other/", "last."))]

    card = ModelCard.load(run / "README.md")
    assert card.data.library_name == "vog" and str(tmp_path) not in card.content
    assert store.id in card.text and f"| {expected['paper']['acc']:.1f} |" in card.text
    (run / "README.md").write_text("Mine")
    train(tiny(), url, run)
    assert (run / "README.md").read_text() == "Mine"


def test_a_damaged_download_is_named(hub):
    store = random_store(hub.folder / "datasets/me/data", 5)
    path = Path(store.url, store.shard_names[0])
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(UserError, match=rf"hf://datasets/me/data/shards/{path.name} is damaged.*hf cache rm"):
        list(Store("hf://datasets/me/data").shards.records([0]))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hf://me/data", "no such repository.*hf://datasets/"),
        ("hf://datasets/me/data@old", "no such revision"),
        ("hf://datasets/me/data/inner", "not a finished store"),
        ("hf://datasets/me/data/../../x", "not a finished store"),
        ("hf://buckets/me/data", "this is a bucket"),
        ("hf://me", "hf://OWNER/NAME"),
        (Path("hf://me/data"), "as a string"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(hub, url, message):
    (hub.folder / "datasets/me/data").mkdir(parents=True)
    with pytest.raises(UserError, match=message):
        Store(url)


def test_a_refusal_is_not_taken_for_a_missing_file(hub):
    hub.status = 403
    with pytest.raises(UserError, match=r"request to Hugging Face failed \(403\)"):
        Store("hf://datasets/me/data")


def test_nothing_is_written_there(hub):
    for write in lambda url: synthesize(url, 1), lambda url: files.write(f"{url}/a", b""), files.remove:
        with pytest.raises(UserError, match="only reads from hf://"):
            write("hf://datasets/me/data")
