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
EVENT_BYTES = 1024
PARTITIONS = 4
RETAINED_BYTES = 10**9
REPLAYED_EVENTS = 10**9 // EVENT_BYTES
EVENTS_AT_ONCE = 1000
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

    def report(self) -> dict[str, float]:
        seconds = time.monotonic() - self.began
        percentiles = statistics.quantiles(self.steps_ms, n=100)
        return {
            "messages": self.events,
            "seconds": seconds,
            "messages_per_second": self.events / seconds,
            "megabytes_per_second": self.events * EVENT_BYTES / 1e6 / seconds,
            "p50_ms": percentiles[49],
            "p99_ms": percentiles[98],
        }


Workload = Callable[[Meter], None]


def raise_any(error: KafkaError | None, _: object = None) -> None:
    if error:
        raise KafkaException(error)


class Bench:
    """Each workload's method prepares it, and returns what is measured."""

    def __init__(self, cluster_file: Path) -> None:
        cluster = json.loads(cluster_file.read_text())
        self.bodies = [os.urandom(EVENT_BYTES) for _ in range(EVENTS_AT_ONCE)]
        self.connection: dict[str, Any] = {
            "bootstrap.servers": ",".join(node["kafka"] for node in cluster["nodes"]),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "$ConnectionString",
            "sasl.password": cluster["connection_string"],
        }
        self.admin = AdminClient(self.connection)
        topic = NewTopic(TOPIC, PARTITIONS, config={"retention.bytes": str(RETAINED_BYTES)})
        self.admin.create_topics([topic])[TOPIC].result()

    def producer(self, settings: dict[str, Any]) -> Producer:
        reports = {"on_delivery": raise_any, "delivery.report.only.error": True}
        bounds = {"enable.idempotence": True, "queue.buffering.max.messages": 32_000}
        return Producer({**self.connection, **reports, **bounds, **settings})

    def fill(self, producer: Producer, meter: Meter, goes_on: Callable[[], bool]) -> None:
        """Returns once all is acknowledged."""

        def send() -> int:
            partition, produce = len(meter.steps_ms) % PARTITIONS, producer.produce
            for body in self.bodies:
                while True:
                    try:
                        produce(TOPIC, body, None, partition)
                        break
                    except BufferError:
                        producer.poll(0.001)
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
            producer.produce(TOPIC, self.bodies[0], None, 0)
            while len(producer):
                producer.poll(PATIENCE_SECONDS)
            return 1

        def run(meter: Meter) -> None:
            while meter.goes_on():
                meter.step(send)

        return run

    def replay(self) -> Workload:
        stored = Meter(0)
        self.fill(self.producer(BATCHING), stored, lambda: stored.events < REPLAYED_EVENTS)

        def run(meter: Meter) -> None:
            while meter.goes_on():
                self.read(meter, meter.events + stored.events)

        return run

    def read(self, meter: Meter, until: int) -> None:
        settings = {"group.id": TOPIC, "enable.auto.commit": False, "fetch.queue.backoff.ms": 1}
        with contextlib.closing(Consumer({**self.connection, **settings})) as consumer:

            def take() -> int:
                events = consumer.consume(EVENTS_AT_ONCE, PATIENCE_SECONDS)
                if not events:
                    raise TimeoutError(f"{until - meter.events} events never came")
                raise_any(events[-1].error())
                return len(events)

            consumer.list_topics(TOPIC)
            consumer.assign([TopicPartition(TOPIC, it, 0) for it in range(PARTITIONS)])
            while meter.events < until:
                meter.step(take)


WORKLOADS = {"ingest-1k": Bench.ingest, "ack-latency": Bench.ack_latency, "replay": Bench.replay}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster_file", type=Path)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("warm_up_seconds", type=float)
    parser.add_argument("seconds", type=float)
    args = parser.parse_args()
    run = WORKLOADS[args.workload](Bench(args.cluster_file))
    run(Meter(args.warm_up_seconds))
    print("measuring", flush=True)
    meter = Meter(args.seconds)
    run(meter)
    print(json.dumps(meter.report()), flush=True)


if __name__ == "__main__":
    main()
