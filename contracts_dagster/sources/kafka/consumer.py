"""Fetches messages by offset. It joins no group, commits nothing and creates no topic."""

import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from contracts_dagster.model import EngineError, MissingTable
from contracts_dagster.model.offsets import Span, Spans, between
from contracts_dagster.sources.kafka.settings import Cluster

_SETTINGS = {
    "client.id": "contracts-dagster",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "allow.auto.create.topics": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "enable.metrics.push": False,
    "fetch.wait.max.ms": 20,
    "fetch.queue.backoff.ms": 20,
    "log_level": 0,
}
_REFUSED = (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED)
_UNKNOWN = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)
_LOST = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._ALL_BROKERS_DOWN, KafkaError._RESOLVE)
_POLL_SECONDS = 0.01


@contextmanager
def reader_of(cluster: Cluster) -> Iterator["Reader"]:
    reported: list[KafkaError] = []
    # The client demands a group, even to read by offset.
    own = {"bootstrap.servers": cluster.brokers, "group.id": f"contracts-dagster-{uuid.uuid4().hex}"}
    try:
        client = Consumer({**cluster.security, **_SETTINGS, **own, "error_cb": reported.append})
    except KafkaException as error:
        cause = cluster.without_secrets(error.args[0].str())
        raise EngineError(f"the settings in {cluster.prefix or 'KAFKA_'}* cannot be used: {cause}") from None
    with closing(client):
        yield Reader(cluster, client, reported)


class Reader:
    """Its methods raise EngineError."""

    def __init__(self, cluster: Cluster, client: Consumer, reported: list[KafkaError]) -> None:
        self.cluster, self._client, self._reported = cluster, client, reported

    def watermarks(self, topic: str) -> tuple[str, Spans]:
        """The cluster's id, and the offsets that the topic holds, up to its first open transaction."""
        found = self._ask(topic, lambda seconds: self._client.list_topics(topic, seconds))
        if (listed := found.topics[topic]).error:
            raise self._failure(topic, listed.error)
        starts, ends = (self._offsets(topic, len(listed.partitions), end) for end in (OFFSET_BEGINNING, OFFSET_END))
        return str(found.cluster_id), between(starts, ends)

    def messages(self, topic: str, spans: Spans) -> Generator[Any, None, None]:
        """All that these offsets hold. Compaction and transactions leave some offsets without a message."""
        left = {number: span for number, span in enumerate(spans) if span.size}
        self._client.incremental_assign([TopicPartition(topic, number, span.start) for number, span in left.items()])
        try:
            heard = time.monotonic()
            while left:
                if batch := self._client.consume(1000, _POLL_SECONDS):
                    yield from (message for message in batch if self._is_wanted(topic, message, left))
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.cluster.seconds:
                    raise self._failure(topic, KafkaError(KafkaError._TIMED_OUT))
        finally:
            self._client.incremental_unassign([TopicPartition(topic, number) for number in left])

    def _is_wanted(self, topic: str, message: Any, left: dict[int, Span]) -> bool:
        """Also takes a partition that has been read out of `left`."""
        error, number, offset = message.error(), message.partition(), message.offset()
        code = error.code() if error else None
        if code == KafkaError._AUTO_OFFSET_RESET and number in left:
            raise EngineError(f"messages of {topic}, partition {number}, were deleted while it was read. Try again")
        if code not in (None, KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
            if code != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise self._failure(topic, error)
            return False
        if (span := left.get(number)) is None:
            return False
        if error and offset < span.end:
            rest = f"offsets {offset} to {span.end - 1} of partition {number}"
            raise EngineError(f"{topic} did not give {rest}, where a transaction may be open. Try again")
        if offset >= span.end - 1:
            del left[number]
            self._client.incremental_unassign([TopicPartition(topic, number)])
        return not error and span.start <= offset < span.end

    def _offsets(self, topic: str, partitions: int, end: int) -> tuple[int, ...]:
        """Kafka takes either end for a time, so one request serves all the partitions of a broker."""
        asked = [TopicPartition(topic, number, end) for number in range(partitions)]
        found = self._ask(topic, lambda seconds: self._client.offsets_for_times(asked, seconds), whole=True)
        for each in (each for each in found if each.error or each.offset < 0):
            raise self._failure(topic, each.error or KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
        return tuple(each.offset for each in sorted(found, key=lambda each: each.partition))

    def _ask(self, topic: str, request: Callable[[float], Any], *, whole: bool = False) -> Any:
        """Unless it gets the `whole` time at once, it first waits a little, since a refusal comes soon."""
        seconds = self.cluster.seconds
        for share in (1,) if whole else (0.1, 0.9):
            try:
                return request(seconds * share)
            except KafkaException as error:
                failure = error.args[0]
            self._client.poll(0)
            if any(each.code() in _REFUSED for each in self._reported):
                break
        raise self._failure(topic, failure)

    def _failure(self, topic: str, error: KafkaError) -> EngineError:
        cluster, code = self.cluster, error.code()
        variables = f"{cluster.prefix}SASL_* and {cluster.prefix}SSL_*"
        if code in _UNKNOWN:
            return MissingTable(f"the topic {topic} does not exist on {cluster.brokers}")
        if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return EngineError(f"{cluster.brokers} forbids reading {topic}. Grant Describe and Read on the topic")
        if code not in _LOST:
            words = f"the topic {topic} on {cluster.brokers} cannot be read: {error.str()}"
        elif refused := next((each for each in self._reported if each.code() in _REFUSED), None):
            words = f"{cluster.brokers} refused the credentials ({refused.str()}). Check {variables}"
        else:
            causes = [each.str() for each in self._reported if each.code() != KafkaError._ALL_BROKERS_DOWN]
            fix = "If it needs TLS or SASL, name it in KAFKA_BOOTSTRAP_SERVERS: only those brokers get credentials"
            fix = f"Check the host, and {variables}" if cluster.prefix else f"Check the host. {fix}"
            words = f"{cluster.brokers} gave no answer in {cluster.seconds:g} seconds"
            words += f" ({causes[-1]}). {fix}" if causes else f". {fix}"
        return EngineError(cluster.without_secrets(words))
