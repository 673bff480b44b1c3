"""One local Spark for the whole run, on loopback. Import the `spark` fixture, and mark the test with `on_spark`."""

import atexit
import os
import socket
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

import pytest

HOST = "127.0.0.1"
on_spark = [pytest.mark.needs("java"), pytest.mark.xdist_group("spark")]
"""For `pytestmark`, or for the `marks` of a parameter. The group keeps every such test in one process."""

_running = ExitStack()
atexit.register(_running.close)


@dataclass(frozen=True)
class _Cluster:
    session: object
    url: str


@cache
def cluster():
    folder = _running.enter_context(tempfile.TemporaryDirectory(prefix="contracts-spark-"))
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    os.environ.update(SPARK_LOCAL_IP=HOST, SPARK_LOCAL_HOSTNAME=HOST, PYSPARK_PYTHON=sys.executable)
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": port,
        # Not UTC, so that whatever leans on the session's zone shows.
        "spark.sql.session.timeZone": "Asia/Kathmandu",
        # The tables are tiny: compiling and scheduling are the whole cost.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    _running.callback(_stop, session, session.sparkContext._gateway)
    return _Cluster(session, f"sc://{HOST}:{port}")


def _stop(session, gateway):
    session.stop()
    gateway.shutdown()
    # The JVM ends when its input does.
    gateway.proc.stdin.close()
    gateway.proc.wait(120)


@pytest.fixture(scope="session")
def spark():
    """A classic session. Each module that imports this fixture gets the same one."""
    return cluster().session


@pytest.fixture(scope="session")
def spark_url(spark):
    """Where the same Spark serves Spark Connect."""
    return cluster().url
