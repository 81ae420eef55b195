"""Prints the partition, offset and body of every event captured under a folder.

fastavro reads the Avro files and DuckDB the Parquet files. Any other file is an error.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb
import fastavro

Event = tuple[int, int, bytes]


def read_avro(path: Path) -> Iterator[Event]:
    with path.open("rb") as file:
        for record in fastavro.reader(file):
            assert isinstance(record, dict)
            assert record["Offset"] == str(record["SequenceNumber"])
            # The default pattern puts six fields of the time after the partition.
            yield int(path.parts[-7]), record["SequenceNumber"], record["Body"]


def read_parquet(path: Path) -> list[Event]:
    query = "SELECT partition_id, sequence_number, body FROM read_parquet(?)"
    return duckdb.execute(query, [str(path)]).fetchall()


def main() -> None:
    for path in sorted(path for path in Path(sys.argv[1]).rglob("*") if path.is_file()):
        events = read_parquet(path) if path.suffix == ".parquet" else read_avro(path)
        for partition, offset, body in events:
            print(partition, offset, body.split()[0].decode())


if __name__ == "__main__":
    main()
