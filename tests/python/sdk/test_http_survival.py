"""Sends over HTTP are stored once while leaders die. The cluster must have three nodes."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

import requests
from azure.storage.queue import generate_account_sas
from support import eventually, unique_name

EVERYTHING = ("--count", 1_000_000)
# A node looks for a leader at least this long before it fails a send.
LEAST_WAIT_SECONDS = 5.5


class Target:
    """An entity of several partitions, since a repeat must find that of the first attempt."""

    kind = "queue"
    options: tuple[str, ...] = ()

    def __init__(self, cluster):
        self.cluster, self.name = cluster, unique_name()
        self.acknowledged, self.in_doubt = [], []
        self.headers = {"Authorization": cluster.tercet("token").strip()}
        cluster.tercet(self.kind, "create", self.name, "--partitions", 4, *self.options)

    def post(self, node, mark):
        url = f"http://{node['client']}/{self.name}/messages"
        return requests.post(url, mark, headers=self.headers, timeout=120), [mark]

    def read(self):
        return self.cluster.records("peek", self.name, *EVERYTHING)

    def stored(self):
        return Counter(re.findall(r"mark-\w+", " ".join(it["body"] for it in self.read())))

    def send_until(self, enough, node):
        while not enough.is_set():
            start = time.monotonic()
            response, marks = self.post(node, f"mark-{unique_name()}")
            assert response.ok or time.monotonic() - start > LEAST_WAIT_SECONDS, response.text
            if response.status_code != 503:
                (self.acknowledged if response.ok else self.in_doubt).extend(marks)


class Hub(Target):
    kind = "hub"

    def read(self):
        return self.cluster.records("consume", self.name)


class StorageQueue(Target):
    def post(self, node, mark):
        expiry = datetime.now(UTC) + timedelta(hours=1)
        signature = generate_account_sas("tercet", self.cluster.key, "o", "a", expiry)
        url = f"http://{node['queue']}/tercet/{self.name}/messages?{signature}"
        body = f"<QueueMessage><MessageText>{mark}</MessageText></QueueMessage>"
        return requests.post(url, body, timeout=120), [mark]


class GridTopic(Target):
    kind = "topic"

    def __init__(self, cluster):
        super().__init__(cluster)
        cluster.tercet("subscription", "create", f"{self.name}/all")

    def post(self, node, mark):
        marks = [f"{mark}a", f"{mark}b"]
        events = [{"specversion": "1.0", "id": it, "source": "/", "type": "T"} for it in marks]
        url = f"http://{node['client']}/topics/{self.name}:publish"
        headers = {**self.headers, "Content-Type": "application/cloudevents-batch+json"}
        return requests.post(url, json=events, headers=headers, timeout=120), marks

    def read(self):
        return self.cluster.records("peek", f"{self.name}/all", *EVERYTHING)


class SplitGridTopic(GridTopic):
    """Ids choose the partitions, so a batch is stored by a transaction."""

    options = ("--duplicate-window", "1h")


def kill_under_load(victim, survivors, targets):
    def await_progress():
        goals = {it: len(it.acknowledged) + 10 for it in targets}
        eventually(
            lambda: (
                all(len(it.acknowledged) >= goal for it, goal in goals.items())
                or any(it.done() for it in senders)
            )
        )

    enough = Event()
    with ThreadPoolExecutor(len(targets) * len(survivors)) as threads:
        senders = [
            threads.submit(it.send_until, enough, node.entry)
            for it in targets
            for node in survivors
        ]
        try:
            await_progress()
            victim.kill()
            await_progress()
        finally:
            enough.set()
    for sender in senders:
        sender.result()


def test_each_send_waits_for_the_next_leader_and_is_stored_once(stable):
    kinds = [Target, Hub, StorageQueue, GridTopic, SplitGridTopic]
    targets = [kind(stable.direct) for kind in kinds]
    for victim in stable.nodes:
        kill_under_load(victim, [it for it in stable.nodes if it is not victim], targets)
        stable.heal()

    for target in targets:
        eventually(lambda it=target: it.stored().keys() >= set(it.acknowledged))
        extra = target.stored() - Counter(target.acknowledged + target.in_doubt)
        assert not extra, type(target).__name__
