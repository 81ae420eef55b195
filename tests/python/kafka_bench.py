"""Measures a running `tercet dev` through librdkafka, in topics that it removes afterwards.

Usage: scripts/python-tools tests.python.kafka_bench DIR/cluster.json [WORKLOAD]...
"""

import argparse
import contextlib
import json
import os
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

EVENT_BYTES = 1024
PARTITIONS = 4
PATIENCE_SECONDS = 120
WARM_UP_SHARE = 0.3
BATCHING = {"linger.ms": 20, "batch.size": 1 << 20, "message.max.bytes": 1 << 20}

Figures = dict[str, float]


def raise_any(error: KafkaError | None, _: object = None) -> None:
    if error:
        raise KafkaException(error)


class Bench:
    def __init__(self, cluster_file: Path, seconds: float, replay_events: int) -> None:
        cluster = json.loads(cluster_file.read_text())
        self.seconds, self.replay_events = seconds, replay_events
        self.bodies = [os.urandom(EVENT_BYTES) for _ in range(1000)]
        self.connection: dict[str, Any] = {
            "bootstrap.servers": ",".join(node["kafka"] for node in cluster["nodes"]),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "$ConnectionString",
            "sasl.password": cluster["connection_string"],
        }

    @contextlib.contextmanager
    def topic(self, partition_bytes: int) -> Iterator[str]:
        admin, name = AdminClient(self.connection), f"bench-{uuid.uuid4().hex[:12]}"
        topic = NewTopic(name, PARTITIONS, config={"retention.bytes": str(partition_bytes)})
        admin.create_topics([topic])[name].result()
        try:
            yield name
        finally:
            admin.delete_topics([name])[name].result()

    def producer(self, settings: dict[str, Any]) -> Producer:
        reports = {"on_delivery": raise_any, "delivery.report.only.error": True}
        bounds = {"enable.idempotence": True, "queue.buffering.max.messages": 32_000}
        return Producer({**self.connection, **reports, **bounds, **settings})

    def fill(self, producer: Producer, topic: str, goes_on: Callable[[int], bool]) -> int:
        """Returns how many events have been acknowledged."""
        sent, produce = 0, producer.produce
        while goes_on(sent):
            partition = sent // len(self.bodies) % PARTITIONS
            for body in self.bodies:
                while True:
                    try:
                        produce(topic, body, None, partition)
                        break
                    except BufferError:
                        producer.poll(0.001)
            sent += len(self.bodies)
        if producer.flush(PATIENCE_SECONDS):
            raise TimeoutError("some events were never acknowledged")
        return sent

    def ingest(self) -> Figures:
        with self.topic(256 << 20) as topic:
            producer, warm = (
                self.producer(BATCHING),
                time.monotonic() + self.seconds * WARM_UP_SHARE,
            )
            self.fill(producer, topic, lambda _: time.monotonic() < warm)
            began = time.monotonic()
            sent = self.fill(producer, topic, lambda _: time.monotonic() < began + self.seconds)
            return rates(sent, time.monotonic() - began)

    def ack_latency(self) -> Figures:
        with self.topic(256 << 20) as topic:
            producer = self.producer({"linger.ms": 0, "delivery.report.only.error": False})
            times, end = [], time.monotonic() + self.seconds * (1 + WARM_UP_SHARE)
            while (began := time.monotonic()) < end:
                producer.produce(topic, self.bodies[0], None, 0)
                while len(producer):
                    producer.poll(PATIENCE_SECONDS)
                if began > end - self.seconds:
                    times.append((time.monotonic() - began) * 1000)
            percentiles = statistics.quantiles(times, n=100)
            return {"p50_ms": round(percentiles[49], 3), "p99_ms": round(percentiles[98], 3)}

    def replay(self) -> Figures:
        with self.topic(-1) as topic:
            stored = self.fill(
                self.producer(BATCHING), topic, lambda sent: sent < self.replay_events
            )
            settings = {"group.id": topic, "enable.auto.commit": False, "fetch.queue.backoff.ms": 1}
            with contextlib.closing(Consumer({**self.connection, **settings})) as consumer:
                consumer.list_topics(topic)
                began, read = time.monotonic(), 0
                consumer.assign([TopicPartition(topic, it, 0) for it in range(PARTITIONS)])
                while read < stored:
                    events = consumer.consume(min(1000, stored - read), PATIENCE_SECONDS)
                    if not events:
                        raise TimeoutError(f"only {read} of {stored} events came")
                    raise_any(events[-1].error())
                    read += len(events)
                return rates(read, time.monotonic() - began)


def rates(events: int, seconds: float) -> Figures:
    megabytes = round(events * EVENT_BYTES / 1e6 / seconds, 1)
    return {"messages_per_second": round(events / seconds), "megabytes_per_second": megabytes}


WORKLOADS = {"ingest-1k": Bench.ingest, "ack-latency": Bench.ack_latency, "replay": Bench.replay}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster_file", type=Path)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--replay-events", type=int, default=1_000_000)
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    bench = Bench(args.cluster_file, args.seconds, args.replay_events)
    for name in args.workloads or WORKLOADS:
        print(json.dumps({"workload": name, **WORKLOADS[name](bench)}), flush=True)


if __name__ == "__main__":
    main()
