"""Runs an S3 server on loopback with the bucket `archive`, and prints its URL.

When standard input closes, it copies the bucket into the folder that it was given, and stops.
"""

import logging
import sys
from pathlib import Path

import boto3
from moto.server import ThreadedMotoServer

BUCKET = "archive"


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    s3 = boto3.resource(
        "s3",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id="test",
        aws_secret_access_key="test",
    )
    bucket = s3.create_bucket(Bucket=BUCKET)
    print(endpoint, flush=True)

    sys.stdin.read()
    for stored in bucket.objects.all():
        path = Path(sys.argv[1], stored.key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(stored.get()["Body"].read())
    server.stop()


if __name__ == "__main__":
    main()
