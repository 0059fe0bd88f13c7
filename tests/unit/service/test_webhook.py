"""Notices posted to a receiver on loopback."""

import http.server
import json
import os
import sqlite3
import ssl
import subprocess
import threading
import time
from contextlib import closing

import pytest

from fedids import InputError
from fedids_certs.authority import Authority
from fedids_server.service.notices.alert_counts import AlertCounts
from fedids_server.service.notices.webhook import Webhook
from fedids_server.service.status import overview
from processes import free_port


class Receiver(http.server.BaseHTTPRequestHandler):
    """It answers with the status that the server has for the notice's class."""

    def do_POST(self):
        post = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.posts.append(post)
        self.send_response(self.server.statuses.get(post["class"], 202))
        self.end_headers()


@pytest.fixture
def receiver(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses, server.address = [], {}, f"http://127.0.0.1:{server.server_port}/secret"
        server.start = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start
        yield server
        server.shutdown()


def with_notices(folder, *classes):
    Authority.create(folder, "127.0.0.1", 1)
    counts = AlertCounts(folder)
    with closing(sqlite3.connect(folder / "digests.sqlite")) as database, database:
        rows = [(time.time(), name, '["east", "west"]') for name in classes]
        database.executemany("INSERT INTO notices (time_s, class, sites) VALUES (?, ?, ?)", rows)
    return counts.notices


@pytest.mark.parametrize(("status", "tries", "lost"), [(400, 1, 1), (413, 1, 1), (302, 1, 1), (429, 2, 0), (500, 2, 0)])
def test_a_notice_that_fails_holds_back_no_other_and_is_counted(tmp_path, receiver, status, tries, lost):
    notices, webhook = with_notices(tmp_path, "scan", "flood"), Webhook(receiver.address)
    receiver.statuses["scan"] = status
    receiver.start()
    webhook.post_waiting(notices)
    webhook.post_waiting(notices)
    assert sorted(post["class"] for post in receiver.posts) == ["flood", *["scan"] * tries]
    facts, failure = overview(tmp_path), f"it answered with HTTP status {status}"
    assert facts["webhook"] == {"posted": 1, "waiting": 1 - lost, "lost": lost, "failure": failure}
    assert facts["problem"] == f"the webhook failed: {failure}"


def test_a_notice_waits_a_day_for_a_receiver_that_is_down(tmp_path, receiver, monkeypatch, caplog):
    caplog.set_level("INFO")
    notices, down = with_notices(tmp_path, "scan", "flood"), Webhook(f"http://127.0.0.1:{free_port()}/secret")
    down.post_waiting(notices)
    assert (notices.webhook_outcomes()["waiting"], "cannot be reached" in overview(tmp_path)["problem"]) == (2, True)

    receiver.statuses["flood"] = 503
    receiver.start()
    Webhook(receiver.address).post_waiting(notices)
    tomorrow_s = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: tomorrow_s)
    down.post_waiting(notices)
    assert [notices.webhook_outcomes()[fate] for fate in ("posted", "waiting", "lost")] == [1, 0, 1]
    assert "secret" not in " ".join(line.message for line in caplog.records if line.name == "fedids")


def test_a_notice_has_a_card_for_teams_and_its_names_stay_text(tmp_path, receiver):
    receiver.start()
    Webhook(receiver.address).post_waiting(with_notices(tmp_path, "<!channel> [a](b)"))
    (post,) = receiver.posts
    (attachment,) = post["attachments"]
    assert (post["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    words = "Alerts of class {} [a](b) are rising at east, west."
    run = {"type": "TextRun", "text": words.format("<!channel>")}
    assert attachment["content"]["body"] == [{"type": "RichTextBlock", "inlines": [run]}]
    assert post["text"] == words.format("&lt;!channel&gt;")


def test_the_webhook_reads_the_proxy_variables_as_a_site_does(tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "fd00::/8,127.0.0.0/8")
    receiver.start()
    Webhook(receiver.address).post_waiting(with_notices(tmp_path, "scan"))
    assert len(receiver.posts) == 1


def test_a_plain_openssl_authority_is_trusted_under_python_3_13s_defaults(tmp_path, receiver, monkeypatch):
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for line in (
        f"req -x509 {new_key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {new_key} -subj /CN=chat -keyout chat.key -out chat.csr",
        "x509 -req -in chat.csr -CA ca.pem -CAkey ca.key -extfile names -out chat.pem",
    ):
        subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(tmp_path / "chat.pem", tmp_path / "chat.key")
    receiver.socket = served.wrap_socket(receiver.socket, server_side=True)
    receiver.start()

    def strict(*given, make=ssl.create_default_context, **named):
        context = make(*given, **named)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    notices, address = with_notices(tmp_path, "scan"), receiver.address.replace("http:", "https:")
    Webhook(address).post_waiting(notices)
    assert receiver.posts == []
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    Webhook(address).post_waiting(notices)
    assert len(receiver.posts) == 1


@pytest.mark.parametrize(
    "address", ["127.0.0.1/x", "http://", "http://127.0.0.1:port/", "ftp://127.0.0.1", "http://a..b"]
)
def test_an_address_that_cannot_work_is_refused_at_the_start(address):
    with pytest.raises(InputError, match="--webhook"):
        Webhook(address)
