"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback. The tests use it too."""

import ctypes
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import confluent_kafka


def _library() -> Any:
    """The one that confluent-kafka has loaded. Its Python side cannot stop a broker."""
    (path,) = set(re.findall(r"/\S*librdkafka[^/\s]*\.so\S*", Path("/proc/self/maps").read_text()))
    library = ctypes.CDLL(path)
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class MockKafka:
    """One broker, with the topic `clicks`. A partition keeps about its last 5 MB."""

    def __init__(self, partitions: int) -> None:
        library = self._library = _library()
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, 0)
        self._owner = ctypes.c_void_p(library.rd_kafka_new(0, settings, None, 0))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, 1))
        self.call("topic_create", b"clicks", partitions, 1)
        address = self.call("cluster_bootstraps").decode()
        self.url, self._partitions = f"kafka://{address}/clicks", partitions
        self._producer = confluent_kafka.Producer({"bootstrap.servers": address, "log_level": 0})

    def call(self, name: str, *arguments: object) -> Any:
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def produce(self, values: Iterable[Any], partition: int | None = None) -> None:
        for at, value in enumerate(values):
            chosen = at % self._partitions if partition is None else partition
            self._producer.produce("clicks", value, partition=chosen)
        if self._producer.flush(60):
            raise RuntimeError("the mock broker did not take the messages")

    def close(self) -> None:
        del self._producer
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._owner)
