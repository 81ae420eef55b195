"""A node of its own, behind a port mapping, that trusts an OAuth issuer."""

import base64
import json
import os
import socket
import subprocess
import time
from functools import partial

import pytest
from confluent_kafka import Producer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from failures import Port, relay
from support import PATIENCE_SECONDS, eventually

ISSUER, SIGNER, KEY = "https://issuer.invalid", Ed25519PrivateKey.generate(), "k" * 32
CONFIG = """
node = 1
data_dir = "data"
ports = {{ kafka = [{inner}] }}

[cluster]
name = "mapped"
key = "{KEY}"
nodes = [{{ id = 1, zone = "1", client = "127.0.0.1:{client}", peer = "127.0.0.1:{peer}", kafka = "127.0.0.1:{outer}" }}]

[oauth]
issuer = "{ISSUER}"
audiences = ["tercet"]
keys = "keys.json"
grants = [{{ value = "till", rights = ["send"] }}]
"""  # noqa: E501


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def port(cluster, tmp_path_factory):
    """The outer one, of a node that has the hub `orders`."""
    folder, program = tmp_path_factory.mktemp("mapped"), cluster.nodes[0]["command"][0]
    public = encoded(SIGNER.public_key().public_bytes_raw())
    key = {"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "kid": "a", "x": public}
    (folder / "keys.json").write_text(json.dumps({"keys": [key]}))
    ports = {name: free_port() for name in ("inner", "client", "peer")}
    with Port(partial(relay, ("127.0.0.1", ports["inner"]))) as mapping:
        ports["outer"] = mapping.server_address[1]
        (folder / "node.toml").write_text(CONFIG.format(KEY=KEY, ISSUER=ISSUER, **ports))
        connection = (
            f"Endpoint=sb://127.0.0.1:{ports['client']};UseDevelopmentEmulator=true;"
            f"SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey={KEY}"
        )
        env = {**os.environ, "TERCET_CONNECTION": connection}
        with subprocess.Popen([program, "serve", "--config", folder / "node.toml"]) as node:
            try:
                create = [program, "hub", "create", "orders"]
                eventually(lambda: subprocess.run(create, env=env).returncode == 0)
                yield ports["outer"]
            finally:
                node.kill()
                mapping.shutdown()


def bearer(port, errors, **changes):
    expiry = int(time.time()) + 3600
    claims = {"iss": ISSUER, "aud": "tercet", "exp": expiry, "roles": ["till"], **changes}
    parts = [{"alg": "EdDSA", "kid": "a"}, claims]
    signed = ".".join(encoded(json.dumps(part).encode()) for part in parts)
    token = f"{signed}.{encoded(SIGNER.sign(signed.encode()))}"
    return Producer(
        {
            "bootstrap.servers": f"127.0.0.1:{port}",
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "OAUTHBEARER",
            "oauth_cb": lambda _: (token, expiry),
            "error_cb": errors.append,
        }
    )


def test_the_bearer_of_a_jwt_produces_through_the_mapped_port(port):
    producer, errors = bearer(port, []), []
    producer.produce("orders", b"", on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert errors == [None]
    assert [it.port for it in producer.list_topics().brokers.values()] == [port]


@pytest.mark.parametrize(
    ("flaw", "advice"),
    [({"aud": "other"}, "audience"), ({"exp": 5}, "expired"), ({"roles": []}, "oauth.grants")],
)
def test_a_flawed_jwt_is_refused_with_its_flaw(port, flaw, advice):
    errors = []
    producer = bearer(port, errors, **flaw)
    producer.produce("orders", b"")
    eventually(lambda: producer.poll(0.05) and any(advice in error.str() for error in errors))
