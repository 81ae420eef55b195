"""What the tests of Event Grid and of webhooks share."""

import json
import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from azure.core.credentials import AzureKeyCredential
from azure.core.messaging import CloudEvent
from azure.eventgrid import EventGridConsumerClient, EventGridEvent, EventGridPublisherClient
from support import PATIENCE_SECONDS, eventually


class Topic:
    """A new topic, with clients that have the root key unless they are given another."""

    def __init__(self, cluster, name, *options):
        cluster.tercet("topic", "create", name, *options)
        self.cluster, self.name, self.base = cluster, name, f"http://{cluster.address}"
        self.url = f"{self.base}/topics/{name}"

    def subscribe(self, name, *options):
        self.cluster.tercet("subscription", "create", f"{self.name}/{name}", *options)

    def show(self, name):
        return self.cluster.records("subscription", "show", f"{self.name}/{name}")[0]

    def peek(self, name, *options):
        return self.cluster.records("peek", f"{self.name}/{name}", *options)

    def basic(self, credential=None):
        credential = credential or AzureKeyCredential(self.cluster.key)
        return EventGridPublisherClient(f"{self.url}/api/events", credential)

    def publisher(self):
        key = AzureKeyCredential(self.cluster.key)
        return EventGridPublisherClient(self.base, key, namespace_topic=self.name)

    def consumer(self, name, key=None):
        key = AzureKeyCredential(key or self.cluster.key)
        return EventGridConsumerClient(self.base, key, namespace_topic=self.name, subscription=name)


def cloud_event(id, data=None, **attributes):
    return CloudEvent("/tests", attributes.pop("type", "Test"), id=str(id), data=data, **attributes)


def grid_event(id, data=None, subject="subject", type="Test"):
    return EventGridEvent(subject, type, data or {}, "2.0", id=str(id))


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: object

    @property
    def events(self):
        return self.body if isinstance(self.body, list) else [self.body]


def consent(call):
    if call.method == "OPTIONS":
        return 200, {"WebHook-Allowed-Origin": call.headers["webhook-request-origin"]}, None
    return 200, {}, {"validationResponse": call.body[0]["data"]["validationCode"]}


class Endpoint(ThreadingHTTPServer):
    """A webhook on loopback. `greet` answers handshakes, and `answer` gives the others' status."""

    request_queue_size = 128

    def __init__(self, answer=lambda call: 200, greet=consent, certificates=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.greet, self.handshakes, self.calls = answer, greet, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(Path(certificates, "node.pem"), Path(certificates, "node.key"))
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = f"https://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def ids(self):
        return [event["id"] for call in self.calls for event in call.events]

    def wait_for(self, count):
        eventually(lambda: len(self.ids()) >= count)
        return self.calls


class Handler(BaseHTTPRequestHandler):
    timeout = PATIENCE_SECONDS

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.command, self.path, headers, json.loads(body) if body else None)
        if headers.get("aeg-event-type") == "Notification":
            self.server.calls.append(call)
            status, headers, reply = self.server.answer(call), {}, None
        else:
            self.server.handshakes.append(call)
            status, headers, reply = self.server.greet(call)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode() if reply else b"")

    def do_OPTIONS(self):
        self.do_POST()

    def log_message(self, *_):
        pass
