"""What the tests share. They run against the cluster whose file TERCET_CLUSTER_FILE names."""

import json
import os
import subprocess
import time
import uuid
from pathlib import Path

PATIENCE_SECONDS = 90
# That of the storage emulator's account, devstoreaccount1.
EMULATOR_KEY = (
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)


def settings_in(connection_string):
    return dict(setting.split("=", 1) for setting in connection_string.split(";") if setting)


class Cluster:
    """Has the keys of cluster.json as attributes."""

    is_azurite = False

    def __init__(self, file):
        vars(self).update(json.loads(Path(file).read_text()))
        if self.is_azurite:
            return
        settings = settings_in(self.connection_string)
        self.address = settings["Endpoint"].removeprefix("sb://").rstrip("/")
        self.key_name, self.key = settings["SharedAccessKeyName"], settings["SharedAccessKey"]

    def tercet(self, *words, input="", fails=False):
        """Runs the `tercet` program on the cluster, and returns what it prints, or why it fails."""
        command = [self.nodes[0]["command"][0], *map(str, words)]
        env = {**os.environ, "TERCET_CONNECTION": self.connection_string}
        ended = subprocess.run(command, env=env, input=input, text=True, capture_output=True)
        assert ended.returncode == int(fails), ended.stderr
        return ended.stderr if fails else ended.stdout

    def records(self, *words):
        """The objects that a command prints with `--json`."""
        return [json.loads(line) for line in self.tercet(*words, "--json").splitlines()]

    def create_policy(self, name, rights):
        """Returns the primary key of a new policy of the cluster."""
        return self.records("policy", "create", name, "--rights", rights)[0]["primary_key"]


def unique_name():
    """A name that no other test has, and that suits every kind of entity."""
    return f"t{uuid.uuid4().hex[:12]}"


def eventually(attempt):
    """Calls `attempt` until it gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (outcome := attempt()):
        assert time.monotonic() < deadline, f"waited in vain for {attempt.__code__}"
        time.sleep(0.05)
    return outcome
