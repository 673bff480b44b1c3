"""`contracts test` on a topic of librdkafka's mock cluster: `python -m benchmarks.kafka [MESSAGES]`."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from confluent_kafka import Producer

from tests.contract_files import write_contract
from tests.kafka.servers import QUIET, Cluster

PROPERTIES = [
    {"name": "id", "logicalType": "integer", "primaryKey": True},
    {"name": "state", "logicalType": "string", "enum": [{"value": "paid"}, {"value": "open"}]},
    {"name": "amount", "logicalType": "number", "logicalTypeOptions": {"minimum": 0}},
    {"name": "at", "logicalType": "timestamp", "required": True},
]


def main(count: int) -> None:
    topic = Cluster().topic()
    # A partition of the mock keeps 5 MB.
    packed = {"compression.type": "zstd", "linger.ms": 500, "queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": topic.cluster.host, **QUIET, **packed})
    for n in range(count):
        message = {"id": n, "state": "paid", "amount": n % 100 / 4, "at": "2024-01-01T00:00:00Z"}
        producer.produce(topic.name, json.dumps(message), partition=n % 4)
    producer.flush()
    with tempfile.TemporaryDirectory() as folder:
        path = write_contract(Path(folder, "c.yaml"), top={"servers": [topic.server()]}, properties=PROPERTIES)
        # On Linux, a child's `ru_maxrss` starts from its parent's.
        peak = "print(*(it for it in open('/proc/self/status') if 'VmHWM' in it), end='', file=sys.stderr)"
        script = f"import sys; from contracts_dagster.cli import main; main(sys.argv[1:]); {peak}"
        command = [sys.executable, "-c", script, "test", path, "--format", "json"]
        report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{report['status']}: {report['rows']['t']:,} messages in {used.ru_utime + used.ru_stime:.1f} CPU seconds")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
