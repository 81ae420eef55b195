"""One run of a workload through librdkafka, for `make bench`.

It prints one line when the measurement begins, and its figures when that has ended.
"""

import argparse
import contextlib
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

TOPIC = "bench"
PARTITIONS = 4
RETAINED_BYTES = 10**9
REPLAYED_BYTES = 10**9
MAX_EVENTS_AT_ONCE = 1000
MAX_BYTES_AT_ONCE = 1 << 20
STEPS_BUFFERED = 32
PATIENCE_SECONDS = 120
BATCHING = {"linger.ms": 20, "batch.size": 1 << 20, "message.max.bytes": 1 << 20}


class Meter:
    """Counts events, and times the steps in which they are sent or read."""

    def __init__(self, seconds: float) -> None:
        self.began, self.seconds, self.events = time.monotonic(), seconds, 0
        self.steps_ms: list[float] = []

    def goes_on(self) -> bool:
        return time.monotonic() < self.began + self.seconds

    def step(self, work: Callable[[], int]) -> None:
        began = time.monotonic()
        self.events += work()
        self.steps_ms.append((time.monotonic() - began) * 1000)

    def report(self, event_bytes: int) -> dict[str, float]:
        seconds = time.monotonic() - self.began
        percentiles = statistics.quantiles(self.steps_ms, n=100)
        return {
            "messages": self.events,
            "seconds": seconds,
            "messages_per_second": self.events / seconds,
            "megabytes_per_second": self.events * event_bytes / 1e6 / seconds,
            "p50_ms": percentiles[49],
            "p99_ms": percentiles[98],
        }


Workload = Callable[[Meter], None]


def raise_any(error: KafkaError | None, _: object = None) -> None:
    if error:
        raise KafkaException(error)


class Bench:
    """Each workload's method prepares it, and returns what is measured."""

    def __init__(self, cluster_file: Path, hub: str | None, event_bytes: int) -> None:
        cluster = json.loads(cluster_file.read_text())
        self.topic, self.event_bytes = hub or TOPIC, event_bytes
        events_at_once = min(MAX_EVENTS_AT_ONCE, MAX_BYTES_AT_ONCE // event_bytes)
        self.bodies = [os.urandom(event_bytes) for _ in range(events_at_once)]
        self.connection: dict[str, Any] = {
            "bootstrap.servers": ",".join(node["kafka"] for node in cluster["nodes"]),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "$ConnectionString",
            "sasl.password": cluster["connection_string"],
        }
        self.admin = AdminClient(self.connection)
        if not hub:
            topic = NewTopic(TOPIC, PARTITIONS, config={"retention.bytes": str(RETAINED_BYTES)})
            self.admin.create_topics([topic])[TOPIC].result()
        self.events = self.count_stored() if hub else 0

    def consumer(self) -> contextlib.closing[Consumer]:
        settings = {"group.id": TOPIC, "enable.auto.commit": False, "fetch.queue.backoff.ms": 1}
        return contextlib.closing(Consumer({**self.connection, **settings}))

    def count_stored(self) -> int:
        with self.consumer() as consumer:
            partitions = (TopicPartition(self.topic, it) for it in range(PARTITIONS))
            return sum(consumer.get_watermark_offsets(it, PATIENCE_SECONDS)[1] for it in partitions)

    def require_all_stored(self) -> None:
        if (stored := self.count_stored()) != self.events:
            raise ValueError(f"{self.events} events were sent, but {stored} were stored")

    def producer(self, settings: dict[str, Any]) -> Producer:
        reports = {"on_delivery": raise_any, "delivery.report.only.error": True}
        buffered = STEPS_BUFFERED * len(self.bodies)
        bounds = {"enable.idempotence": True, "queue.buffering.max.messages": buffered}
        return Producer({**self.connection, **reports, **bounds, **settings})

    def fill(self, producer: Producer, meter: Meter, goes_on: Callable[[], bool]) -> None:
        """Returns once all is acknowledged."""

        def send() -> int:
            partition, produce = len(meter.steps_ms) % PARTITIONS, producer.produce
            topic = self.topic
            for body in self.bodies:
                while True:
                    try:
                        produce(topic, body, None, partition)
                        break
                    except BufferError:
                        producer.poll(0.001)
            self.events += len(self.bodies)
            return len(self.bodies)

        while goes_on():
            meter.step(send)
        if producer.flush(PATIENCE_SECONDS):
            raise TimeoutError("some events were never acknowledged")

    def ingest(self) -> Workload:
        producer = self.producer(BATCHING)
        return lambda meter: self.fill(producer, meter, meter.goes_on)

    def ack_latency(self) -> Workload:
        producer = self.producer({"linger.ms": 0, "delivery.report.only.error": False})

        def send() -> int:
            producer.produce(self.topic, self.bodies[0], None, 0)
            while len(producer):
                producer.poll(PATIENCE_SECONDS)
            self.events += 1
            return 1

        def run(meter: Meter) -> None:
            while meter.goes_on():
                meter.step(send)

        return run

    def replay(self) -> Workload:
        if not self.events:
            backlog = REPLAYED_BYTES // self.event_bytes
            self.fill(self.producer(BATCHING), Meter(0), lambda: self.events < backlog)

        def run(meter: Meter) -> None:
            while meter.goes_on():
                self.read(meter, meter.events + self.events)

        return run

    def read(self, meter: Meter, until: int) -> None:
        with self.consumer() as consumer:

            def take() -> int:
                wanted = min(len(self.bodies), until - meter.events)
                events = consumer.consume(wanted, PATIENCE_SECONDS)
                if not events:
                    raise TimeoutError(f"{until - meter.events} events never came")
                raise_any(events[-1].error())
                return len(events)

            consumer.list_topics(self.topic)
            consumer.assign([TopicPartition(self.topic, it, 0) for it in range(PARTITIONS)])
            while meter.events < until:
                meter.step(take)


WORKLOADS = {"ingest-1k": Bench.ingest, "ack-latency": Bench.ack_latency, "replay": Bench.replay}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster_file", type=Path)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("warm_up_seconds", type=float)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--hub", help="one of 4 partitions that exists; replay reads what it holds")
    parser.add_argument("--event-bytes", type=int, default=1024)
    args = parser.parse_args()
    bench = Bench(args.cluster_file, args.hub, args.event_bytes)
    run = WORKLOADS[args.workload](bench)
    run(Meter(args.warm_up_seconds))
    print("measuring", flush=True)
    meter = Meter(args.seconds)
    run(meter)
    report = meter.report(args.event_bytes)
    bench.require_all_stored()
    print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
