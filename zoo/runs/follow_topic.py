"""`train --follow` on a Kafka topic. A pass is the messages that have arrived since the last.

Each checkpoint notes the topic's offsets, and those of the pass that it falls into. A resumed run
fetches the same messages again, and goes on from the same batch.
"""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import InputError
from zoo.core.files import atomic
from zoo.core.scratch import ScratchFile
from zoo.core.settings import Json
from zoo.data.bad_rows import Tolerance
from zoo.data.kafka import Message, Offsets, Topic
from zoo.data.messages import MessageReader, first_records
from zoo.engine.state import FitState
from zoo.engine.streams import Pass
from zoo.runs.follow import Followed, notes_before
from zoo.runs.settings import TrainSettings
from zoo.solvers.batches import Samples
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
NOTES = "kafka"
_PASS_SECONDS, _PASS_BYTES, _FIRST_BYTES = 1.0, 64 << 20, 4 << 20
_BYTES_BESIDE = 150  # What Python spends on a message.


class Subscription:
    """A run's topic, and the first messages, which show the format of all."""

    def __init__(self, settings: TrainSettings, run: ModelDir) -> None:
        self.topic, self._settings = Topic(settings.topic, settings.kafka_config), settings
        self._run, self._stored = run, run.path / "first_messages"
        self.start = self.topic.first_offsets()
        if not run.steps():
            self.start = self._start_of_new_run()
        log.info("Following %s", settings.topic)
        self._first, files = ScratchFile(), settings.data_in((), settings.format)
        if run.steps() and self._stored.exists():
            self._first.path.write_bytes(self._stored.read_bytes())
        else:
            self.topic.go_to(self.start)
            if not (messages := self.gather(settings.settle_seconds, _FIRST_BYTES)):
                raise InputError(f"no message has arrived in {settings.topic}")
            values = [one.value for one in messages]
            self._first.path.write_bytes(first_records(settings.topic, values, files))
        self.reader = MessageReader(settings.topic, self._first.path, files)

    def _start_of_new_run(self) -> Offsets:
        earlier = notes_before(self._settings, NOTES)
        if earlier.get("topic") == self.topic.name:
            if current := earlier["current"]:
                log.info(
                    "The checkpoint was saved among %d messages. They are all trained on, and so "
                    "some of them again.",
                    current["messages"],
                )
            return _offsets(earlier["offsets"] | (current["starts"] if current else {}))
        # Of a try that was killed before its first checkpoint. The topic's end has moved since.
        tried = self._run.read().get(NOTES, {}) if self._run.has_run else {}
        is_same = tried.get("topic") == self.topic.name and self.topic.starts_at_end
        return _offsets(tried["offsets"]) if is_same else self.start

    def store_start(self) -> None:
        if not self._run.steps() and self.topic.starts_at_end:
            self._run.update(**{NOTES: {"topic": self.topic.name, "offsets": _stored(self.start)}})
        with atomic(self._stored) as temporary:
            temporary.write_bytes(self._first.path.read_bytes())

    def gather(
        self, seconds: float, most_bytes: int, meanwhile: Callable[[], None] = lambda: None
    ) -> list[Message]:
        """What arrives within that time of the next message; nothing after --idle_seconds."""
        messages, size, since = list[Message](), 0, time.monotonic()
        idle_seconds = self._settings.idle_seconds
        while size < most_bytes:
            arrived = _filled(self.topic.poll())
            since = time.monotonic() if arrived and not messages else since
            messages += arrived
            size += sum(len(one.value) + _BYTES_BESIDE for one in arrived)
            waited = time.monotonic() - since
            if messages and waited >= seconds:
                break
            if not messages and idle_seconds is not None and waited >= idle_seconds:
                if self.topic.is_drained():
                    break
                since += _PASS_SECONDS
            meanwhile()
        return sorted(messages)

    def replay(
        self, starts: Offsets, ends: Offsets, meanwhile: Callable[[], None]
    ) -> list[Message]:
        messages = []
        self.topic.go_to(ends | starts)
        while not self.topic.has_reached(ends):
            arrived = self.topic.poll()
            messages += [one for one in arrived if one.offset < ends.get(one.partition, 0)]
            meanwhile()
        self.topic.go_to(ends)
        return sorted(_filled(messages))


class FollowedTopic(Followed):
    counted = "messages"

    def __init__(self, subscription: Subscription, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._subscription, self._topic = subscription, subscription.topic
        start = {"topic": self._topic.name, "offsets": _stored(subscription.start)}
        notes = self._own_notes(NOTES, lambda _: start)
        if notes["topic"] != self._topic.name:
            raise InputError(
                f"this run follows the topic {notes['topic']!r}. For another, name a new "
                "--model_dir, with this one as its --init_checkpoint"
            )
        subscription.store_start()
        self._topic.go_to(_offsets(notes["offsets"]))

    def next_pass(self, state: FitState) -> Pass[Samples] | None:
        if (current := self._notes["current"]) and (samples := self._resumed(current)):
            return Pass(samples)
        self._notes["current"] = None
        while messages := self._subscription.gather(_PASS_SECONDS, _PASS_BYTES, self._idle):
            samples, starts = self._samples(messages), Offsets()
            self._notes["offsets"] = _stored(self._topic.offsets)
            if samples:
                for _, partition, offset, _ in messages:
                    starts[partition] = min(offset, starts.get(partition, offset))
                self._notes["current"] = {"starts": _stored(starts), "messages": len(messages)}
                return Pass(samples, starts_over=True)
        return None

    def _resumed(self, current: Json) -> Samples | None:
        starts, ends = _offsets(current["starts"]), _offsets(self._notes["offsets"])
        messages = self._subscription.replay(starts, ends, self._idle)
        if len(messages) == current["messages"]:
            return self._samples(messages)
        log.warning(
            "warning: of the %d messages that were being trained on, %d have expired or been "
            "compacted. So that none is trained on twice, the rest of them are left out",
            *(current["messages"], current["messages"] - len(messages)),
        )
        return None

    def _samples(self, messages: list[Message]) -> Samples | None:
        chosen, model = self._settings, self._model
        source, bad = self._subscription.reader.read(messages, model.schema)
        folder = chosen.data_in((), None).bad_rows_folder
        name = (
            f"{chosen.topic}, from offset {messages[0].offset} of partition {messages[0].partition}"
        )
        Tolerance(chosen.max_bad_rows, Path(folder), "offset").save_or_refuse(name, bad)
        return Samples(model.task.open_labelled(source), self._batch_size) if source else None

    def end_pass(self, state: FitState, logs: Logs) -> None:
        about = {"topic": self._topic.name, "lag": self._topic.lag()}
        self._count_pass(state, logs, self._notes["current"]["messages"], about)


def _filled(messages: list[Message]) -> list[Message]:
    """A tombstone has no value."""
    return [one for one in messages if one.value.strip()]


def _stored(offsets: Offsets) -> Json:
    return {str(partition): offset for partition, offset in offsets.items()}


def _offsets(stored: Json) -> Offsets:
    return {int(partition): offset for partition, offset in stored.items()}
