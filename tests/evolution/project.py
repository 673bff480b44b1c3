"""A real git repository with a contracts folder, real SSH keys, and contracts to put in it."""

import json
import subprocess
from pathlib import Path

from tests.contract_files import contract_text, custom

NOW = "2030-01-01T00:00:00Z"
ID = {"name": "id", "logicalType": "string", "required": True}
AMOUNT = {"name": "amount", "logicalType": "number", "description": "Net order value"}
GROSS = {**AMOUNT, "description": "Gross order value"}
NOTE = {"name": "note", "logicalType": "string"}
MIGRATION = custom(changelog=[{"version": "2.0.0", "why": "Amounts moved.", "migration": "Read the ledger."}])


def v1(*columns, version="1.0.0", **top):
    return contract_text(properties=list(columns or (ID, AMOUNT)), top={"version": version, **top})


def v2(*columns, table="t_v2", **top):
    top = {"version": "2.0.0", **MIGRATION, **top}
    return contract_text(properties=list(columns or (ID,)), physicalName=table, top=top)


def sunset(end="2030-03-01", version="1.1.0", status="deprecated", **top):
    return v1(version=version, status=status, slaProperties=[{"property": "endOfLife", "value": end}], **top)


def consumer(name="bi-mart", pin="^1.0", columns=("t.amount",), owner="analytics", **use):
    uses = [{"contract": "c", "version": pin, **({"columns": list(columns)} if columns else {}), **use}]
    return json.dumps({"consumer": name, "owner": owner, "uses": uses}, indent=1)


class Project:
    def __init__(self, root, cli):
        self.root, self.cli = root, cli
        self.git("init", "-qb", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Author", "-c", "user.email=author@example.com"]
        return subprocess.run(["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True).stdout

    def write(self, files):
        """By path in the contracts folder. None deletes."""
        for name, text in files.items():
            path = self.root / "contracts" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_bytes(text.encode())

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-qm", "step", "--allow-empty")

    def gate(self, *arguments, base="HEAD", now=NOW):
        return self.cli("gate", "--base", base, "--now", now, *arguments)

    def objections(self, *arguments, **options):
        """The ids of what the gate objects to, after checking that the exit code agrees with them."""
        result = self.gate("--format", "json", *arguments, **options)
        assert result.code != 2, result.said
        found = json.loads(result.out)["objections"]
        assert result.code == any(objection["level"] == "error" for objection in found)
        return sorted({objection["rule"] for objection in found})

    def sign(self, name, key, *arguments):
        result = self.cli("sign", Path("contracts", name), "--key", key, *arguments)
        assert result.code == 0, result.said
        return result


class Keys:
    def __init__(self, folder):
        self.folder = folder

    def __getitem__(self, name):
        path = self.folder / name
        if not path.exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", f"{name}-key", "-f", path], check=True)
        return path

    def public(self, name):
        return self[name].with_suffix(".pub").read_text().strip()

    def certified(self, name, principal, validity="-5m:+1h", authority="ca"):
        issue = ["-s", self[authority], "-I", name, "-n", principal, "-V", validity]
        subprocess.run(["ssh-keygen", "-q", *issue, self[name].with_suffix(".pub")], check=True)
        return self[name].with_name(f"{name}-cert.pub")
