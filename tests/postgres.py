"""A throwaway PostgreSQL server on loopback. Import the `postgres` fixture, and mark the test `needs("postgres")`."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Database:
    port: int
    name: str
    host: str = "127.0.0.1"
    user: str = "contracts"
    password: str = "only-for-tests"

    @property
    def url(self):
        return f"postgresql://{self.user}:{self.password}@{self.host}:{self.port}/{self.name}"


def programs():
    """Debian keeps the server's programs off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    return max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: float(folder.parent.name))


def free_port():
    with socket.socket() as probe:
        probe.bind((Database.host, 0))
        return probe.getsockname()[1]


@contextmanager
def running_server():
    """Gives a function that makes an empty database."""
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own temporary folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="contracts-postgres-") as name:
        folder = Path(name)
        shutil.chown(folder, user or getpass.getuser())
        (folder / "password").write_text(Database.password)
        (folder / "password").chmod(0o644)

        def run(program, *arguments):
            environment = {"PATH": os.environ["PATH"], "PGPASSWORD": Database.password, "LC_ALL": "C.UTF-8"}
            command = [programs() / program, *map(str, arguments)]
            done = subprocess.run(command, user=user, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{program} failed: {done.stdout}{done.stderr}"

        port = free_port()

        def create():
            database = Database(port, f"test_{uuid.uuid4().hex[:12]}")
            run("createdb", "-h", database.host, "-p", port, "-U", database.user, database.name)
            return database

        run("initdb", "-D", "data", "-U", Database.user, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        options = f"-h {Database.host} -p {port} -k {folder} -F -c timezone=UTC"
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options, "-w", "-t", 120)
        try:
            yield create
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate", "-w")


@contextmanager
def pooled(database, mode):
    """The database through PgBouncer, which gives each transaction the next of its connections."""
    with tempfile.TemporaryDirectory(prefix="contracts-pgbouncer-") as name:
        folder, port = Path(name), free_port()
        folder.chmod(0o755)
        (folder / "users").write_text(f'"{database.user}" "{database.password}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host={database.host} port={database.port}\n[pgbouncer]\nlisten_addr = {database.host}\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            f"pool_mode = {mode}\nserver_round_robin = 1\n"
        )
        command = [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", "ini"]
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen(command, user=user, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("process up" in line for line in process.stderr), "pgbouncer did not start"
                yield replace(database, port=port)
            finally:
                process.kill()


@pytest.fixture(scope="module")
def postgres():
    """One empty database for the module, on a server of its own."""
    with running_server() as create:
        yield create()
