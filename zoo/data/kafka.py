"""A Kafka topic, read from given offsets. It joins no group: the caller keeps the offsets."""

import logging
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from zoo.core.errors import InputError, unknown
from zoo.core.extras import from_extra
from zoo.data.plain_text import text_lines

log = logging.getLogger(__name__)
_URL = re.compile(r"kafka://([^/@]+)/([\w.-]+)/?")
_FIRST_ANSWER_SECONDS, _ANSWER_SECONDS, _SECONDS_BETWEEN_LOOKS = 20, 3, 5
_POLL_SECONDS, _AT_ONCE = 0.1, 10_000
_OURS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # Or messages would be skipped without a word.
    "allow.auto.create.topics": False,
}
_USUAL = {"group.id": "sparse-zoo", "log_level": 0, "fetch.wait.max.ms": 100}
Offsets = dict[int, int]  # By partition: that of the next message to read.


class Message(NamedTuple):
    time: int
    partition: int
    offset: int
    value: bytes


class Topic:
    def __init__(self, url: str, config: str = "") -> None:
        if not (found := _URL.fullmatch(url)):
            raise InputError(
                "write a topic as kafka://HOST:PORT/TOPIC; passwords go in --kafka_config"
            )
        self.url, self.name, self._cause = url, found[2], "no broker answers"
        self._kafka = from_extra("confluent_kafka", "kafka", "Kafka's topics")
        given = _properties(config) if config else {}
        self.starts_at_end = given.get("auto.offset.reset") in ("latest", "largest", "end")
        own = {"bootstrap.servers": found[1], "error_cb": self._note_cause}
        try:
            self._consumer = self._kafka.Consumer(_USUAL | given | _OURS | own)
        except self._kafka.KafkaException as error:
            raise InputError(f"{config or url}: {error.args[0].str()}") from None
        self.offsets, self.is_away, self._looked_at = Offsets(), False, 0.0

    def close(self) -> None:
        self._consumer.close()

    def first_offsets(self) -> Offsets:
        """Of a new run."""
        try:
            partitions = self._partitions(_FIRST_ANSWER_SECONDS)
            return {one: self._bounds(one)[self.starts_at_end] for one in partitions}
        except self._kafka.KafkaException:
            self._consumer.poll(0)  # It hands over the cause.
            raise InputError(
                f"{self.url}: {self._cause}. Check the address, and --kafka_config for TLS or SASL"
            ) from None

    def go_to(self, offsets: Mapping[int, int]) -> None:
        self.offsets = dict(offsets)
        places = [self._kafka.TopicPartition(self.name, *pair) for pair in offsets.items()]
        self._consumer.assign(places)

    def poll(self) -> list[Message]:
        """What has arrived, after a short wait."""
        if time.monotonic() - self._looked_at > _SECONDS_BETWEEN_LOOKS:
            self._look_around()
        messages, faults = [], []
        for one in self._consumer.consume(_AT_ONCE, _POLL_SECONDS):
            if one.error():
                faults.append(one)
            elif (offset := one.offset()) >= self.offsets[partition := one.partition()]:
                messages.append(Message(one.timestamp()[1], partition, offset, one.value() or b""))
                self.offsets[partition] = offset + 1
        for one in faults:
            self._handle(one)
        return messages

    def has_reached(self, ends: Mapping[int, int]) -> bool:
        return all(self.offsets[one] >= ends[one] for one in ends)

    def lag(self) -> int:
        """The messages that wait, as of the brokers' last answers."""
        ends = {one: self._bounds(one, cached=True)[1] for one in self.offsets}
        return sum(max(ends[one] - offset, 0) for one, offset in self.offsets.items())

    def is_drained(self) -> bool:
        """By asking. While the brokers are away, it is not."""
        self._look_around()
        try:
            return not self.is_away and self.has_reached(
                {one: self._bounds(one)[1] for one in self.offsets}
            )
        except self._kafka.KafkaException:
            return False

    def _handle(self, fault: Any) -> None:
        error, partition, codes = fault.error(), fault.partition(), self._kafka.KafkaError
        if error.code() == codes._PARTITION_EOF:  # A transaction's end takes an offset too.
            self.offsets[partition] = max(self.offsets[partition], fault.offset())
        elif error.code() == codes._AUTO_OFFSET_RESET:
            self._skip_expired(partition)
        elif error.retriable() or error.code() in (codes._TRANSPORT, codes._ALL_BROKERS_DOWN):
            self._note_cause(error)
        else:
            raise InputError(f"{self.url}: {error.str()}")

    def _skip_expired(self, partition: int) -> None:
        place, wanted = f"{self.url}, partition {partition}", self.offsets[partition]
        try:
            first, end = self._bounds(partition)
        except self._kafka.KafkaException:
            return self.go_to(self.offsets)  # The same fault comes again.
        if wanted > end:
            raise InputError(
                f"{place} ends at offset {end:,}, and this run has read to {wanted:,}. If the "
                "topic was made anew, give it another name, and start from --init_checkpoint"
            )
        if wanted < first:
            log.warning(
                "warning: %s: the messages from offset %d to %d expired before they were read, "
                "and are not trained on",
                *(place, wanted, first - 1),
            )
        self.go_to(self.offsets | {partition: max(first, wanted)})

    def _look_around(self) -> None:
        try:
            new = [one for one in self._partitions(_ANSWER_SECONDS) if one not in self.offsets]
            starts = {partition: self._bounds(partition)[0] for partition in new}
        except self._kafka.KafkaException:
            if not self.is_away:
                log.warning("warning: %s: %s; waiting for it", self.url, self._cause)
            self.is_away = True
        else:
            if self.is_away:
                log.info("%s answers again.", self.url)
            self.is_away = False
            if starts:
                log.info("%s has new partitions: %s.", self.url, ", ".join(map(str, sorted(new))))
                self.go_to(self.offsets | starts)
        self._looked_at = time.monotonic()

    def _partitions(self, seconds: float) -> list[int]:
        about = self._consumer.list_topics(self.name, seconds).topics[self.name]
        if about.error and not self.offsets:
            if about.error.code() != self._kafka.KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise InputError(f"{self.url}: {about.error.str()}")
            raise unknown("topic", self.name, self._consumer.list_topics(timeout=seconds).topics)
        if about.error:
            self._note_cause(about.error)
            raise self._kafka.KafkaException(about.error)
        return list(about.partitions)

    def _bounds(self, partition: int, *, cached: bool = False) -> tuple[int, int]:
        place = self._kafka.TopicPartition(self.name, partition)
        return self._consumer.get_watermark_offsets(place, _ANSWER_SECONDS, cached)

    def _note_cause(self, error: Any) -> None:
        if error.code() != self._kafka.KafkaError._ALL_BROKERS_DOWN:  # The one before says why.
            self._cause = error.str()


def _properties(path: str) -> dict[str, str]:
    """A faulty line is not quoted, as it may hold a password."""
    found = {}
    for number, line in text_lines(path):
        name, equals, value = line.partition("=")
        if line.startswith(("#", "!")):
            continue
        if not equals:
            raise InputError(f"{path}, line {number}: expected NAME=VALUE")
        found[name.strip()] = value.strip()
    return found
