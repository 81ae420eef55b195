"""A stable address for a cluster of three nodes, which are killed behind it.

Tests use the fixture `stable`. As a program, it repeats any tests while nodes die:

    python3 failures.py AMQP|HTTP COMMAND...

COMMAND gets a cluster file that names the stable address. First another node than the connected one
is killed, and later that one. Under AMQP that is done as a connection opens, and the connected one
waits until no other is open: a test cannot pass unchanged if it loses its links. Under HTTP it is
done while a request is on its way.
"""

import json
import os
import re
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from support import Cluster, eventually

# A step is a connection, or a read of what the client sends.
STEPS_BETWEEN_KILLS = {"AMQP": 3, "HTTP": 15}
START_OF_GRPC = b"PRI "


def address_of(text):
    host, port = text.rsplit(":", 1)
    return host, int(port)


class Node:
    def __init__(self, entry):
        self.pid, self.command = entry["pid"], entry["command"]
        self.log = Path(entry["data_dir"]).with_suffix(".log")
        self.entry, self.address = entry, address_of(entry["client"])
        self.process = None

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(self.address) == 0

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        if self.process:
            self.process.communicate()
        eventually(lambda: not self.listens())

    def restart(self):
        """It ends with this program."""
        with self.log.open("a") as log:
            command = [*self.command, "--exit-with-stdin"]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        self.pid = self.process.pid
        eventually(self.listens)


class Port(socketserver.ThreadingTCPServer):
    """Hands each connection to `relay`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, relay):
        super().__init__(("127.0.0.1", 0), None)
        self.relay = relay
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, _):
        with suppress(ConnectionError):
            self.relay(request)


class StableAddress:
    """Relays to one node for as long as that lives. Its `cluster` connects through it."""

    def __init__(self, file):
        self.direct = Cluster(file)
        # The first is the connected one.
        self.nodes = [Node(entry) for entry in self.direct.nodes]
        self.folder = tempfile.TemporaryDirectory()
        self.file = Path(self.folder.name, "cluster.json")
        self.ports = {name: Port(partial(self.relay, name)) for name in ["client", "blob"]}
        described = json.loads(Path(file).read_text())
        for name, port in self.ports.items():
            direct = rf":{address_of(self.nodes[0].entry[name])[1]}\b"
            for key in [key for key in described if key.endswith("connection_string")]:
                described[key] = re.sub(direct, f":{port.server_address[1]}", described[key])
        self.file.write_text(json.dumps(described))
        self.cluster = Cluster(self.file)
        self.heal()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for port in self.ports.values():
            port.shutdown()
            port.server_close()
        self.folder.cleanup()

    def kill_connected(self):
        """Ends every connection. Like `kill_another`, it first brings back a dead node."""
        self.heal()
        victim = self.nodes[0]
        self.nodes = [*self.nodes[1:], victim]
        victim.kill()

    def kill_another(self):
        """Takes them in turn."""
        self.heal()
        connected, victim, *rest = self.nodes
        self.nodes = [connected, *rest, victim]
        victim.kill()

    def kills(self):
        """Together they hit every leader, and last every connection."""
        return self.kill_another, self.kill_another, self.kill_connected

    def kill_under(self, script):
        """Runs a script of tests/js, which answers each line of input once it has made progress."""
        command = [Path(__file__).parents[3] / "scripts/node-tools", "node", script]
        env = {**os.environ, "TERCET_CLUSTER_FILE": self.file}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=env, **pipes) as survivor:
            for kill in [lambda: None, *self.kills()]:
                kill()
                print("go on", file=survivor.stdin, flush=True)
                assert survivor.stdout.readline() == "went on\n"
        assert survivor.returncode == 0

    def heal(self):
        for node in self.nodes:
            if not node.listens():
                node.restart()
        eventually(self.is_healthy)

    def is_healthy(self):
        program, connection = self.nodes[0].command[0], self.direct.connection_string
        env = {**os.environ, "TERCET_CONNECTION": connection}
        status = subprocess.run([program, "status", "--json"], env=env, capture_output=True)
        return status.returncode == 0 and json.loads(status.stdout)["healthy"]

    def relay(self, port, client, on_data=lambda: None):
        relay(address_of(self.nodes[0].entry[port]), client, on_data)


def relay(address, client, on_data=lambda: None):
    with socket.create_connection(address) as node:
        replies = threading.Thread(target=copy, args=(node, client), daemon=True)
        replies.start()
        copy(client, node, on_data)
        replies.join()


def copy(source, sink, on_data=lambda: None):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(65536):
            on_data()
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Saboteur(StableAddress):
    """Kills nodes as AMQP connections open, or as HTTP requests pass."""

    def __init__(self, file, protocol):
        self.protocol, self.since_kill, self.open = protocol, 0, set()
        self.plan = [self.kill_another, self.kill_connected]
        self.turn = threading.RLock()
        super().__init__(file)

    def step(self):
        with self.turn:
            self.since_kill += 1
            is_due = self.plan and self.since_kill >= STEPS_BETWEEN_KILLS[self.protocol]
            if is_due and not (self.open and self.plan[0] == self.kill_connected):
                self.plan[0]()
                self.plan, self.since_kill = self.plan[1:], 0

    def relay(self, port, client):
        start = client.recv(4, socket.MSG_PEEK | socket.MSG_WAITALL)
        if self.protocol == "HTTP" and start != START_OF_GRPC:
            return super().relay(port, client, self.step)
        if self.protocol == "AMQP" and start == b"AMQP":
            with self.turn:
                self.step()
                self.open.add(client)
        try:
            super().relay(port, client)
        finally:
            self.open.discard(client)


def main(protocol, *command):
    with Saboteur(os.environ["TERCET_CLUSTER_FILE"], protocol) as saboteur:
        ended = subprocess.run(command, env={**os.environ, "TERCET_CLUSTER_FILE": saboteur.file})
    return ended.returncode or ("the tests ended before both kills" if saboteur.plan else 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
