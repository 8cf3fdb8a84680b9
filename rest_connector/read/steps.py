"""Turns a reader's records into batches, in steps that each end with a checkpoint."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from rest_connector.errors import IncompleteReadError
from rest_connector.formats import Records
from rest_connector.read.reader import Reader
from rest_connector.table import Batch, Gatherer
from rest_connector.table.dtypes import WholeObjects
from rest_connector.table.flatten import Gathered

# Another core starts on so many pending bytes while the next pages come.
_BYTES_AHEAD = 2 << 20
_FIRST_SCALE = 0.25


class ReadStep(NamedTuple):
    """`checkpoint` resumes the read after these batches. It is None in the middle of a page."""

    batches: list[Batch]
    checkpoint: dict[str, Any] | None


class RecordStep(NamedTuple):
    """A step that isn't flattened yet. Several small ones flatten far quicker together."""

    gathered: list[Gathered]
    checkpoint: dict[str, Any] | None

    @property
    def rows(self) -> int:
        return sum(len(records) for records, _ in self.gathered)


class Steps:
    """A step comes when enough rows are gathered, or after `most_pages` pages."""

    def __init__(self, reader: Reader, most_pages: int | None = None) -> None:
        self._reader, self._most_pages = reader, most_pages
        whole = WholeObjects(reader.options.dtypes, reader.sink_dtype, reader.keeps_whole)
        self._gatherer = Gatherer(whole)
        self._header: list[str] | None = None

    def __iter__(self) -> Iterator[ReadStep]:
        for step in self.unflattened():
            yield ReadStep(list(self.begin([step], ahead=False)), step.checkpoint)

    def batches(self, scale: int = 1) -> Iterator[Batch]:
        """For a caller that needn't have each step at once: it is flattened beside the next.

        The first shows the records' shape, so it is small and doesn't wait. The others are `scale`
        times their usual size, which is quicker and takes more memory.
        """
        self._gatherer.scale = _FIRST_SCALE
        begun: deque[Iterator[Batch]] = deque()
        try:
            # No variable holds a step, so its pages can be freed once they are joined.
            for number, batches in enumerate(map(self._begin_one, self.unflattened())):
                self._gatherer.scale = scale
                begun.append(batches)
                if len(begun) > 1 or not number:
                    yield from begun.popleft()
        except IncompleteReadError:
            yield from chain(*begun)
            raise
        yield from chain(*begun)

    def unflattened(self) -> Iterator[RecordStep]:
        """For a caller that passes them all, in order, to `begin`."""
        reader, gatherer, pages = self._reader, self._gatherer, 0
        try:
            for page_ended in reader.gather(gatherer.add):
                pages += page_ended
                if gatherer.full or pages == self._most_pages:
                    checkpoint = reader.checkpoint() if page_ended else None
                    yield RecordStep(gatherer.take_records(), checkpoint)
                    pages = 0
        except IncompleteReadError:
            yield RecordStep(gatherer.take_records(), None)
            raise
        self._header = None if reader.rows else reader.shaper.header(reader.layout.header or [])
        yield RecordStep(gatherer.take_records(), None)

    def begin(self, steps: Sequence[RecordStep], *, ahead: bool = True) -> Iterator[Batch]:
        if self._header and steps[-1].checkpoint is None:
            return iter([Batch.without_rows(self._header)])
        gathered = [part for step in steps for part in step.gathered]
        return self._gatherer.begin(gathered, ahead=ahead)

    def _begin_one(self, step: RecordStep) -> Iterator[Batch]:
        return self.begin([step])


class Pending:
    """Steps that wait to be flattened together."""

    size: int
    _begun: list[Iterator[Batch]]
    _begun_steps: int

    def __init__(self, source: Steps) -> None:
        self._source = source
        self._clear()

    def add(self, step: RecordStep) -> None:
        if self.size - self._begun_size >= _BYTES_AHEAD:
            self._begin(ahead=True)
        self.steps.append(step)
        self.rows += step.rows
        self.size += sum(records.size for records, _ in step.gathered)

    def take(self) -> tuple[list[RecordStep], list[Batch]]:
        self._begin(ahead=bool(self._begun))
        steps, begun = self.steps, self._begun
        self._clear()
        return steps, list(chain(*begun))

    def _begin(self, ahead: bool) -> None:
        begun = [*self._begun, self._source.begin(self.steps[self._begun_steps :], ahead=ahead)]
        # All at once: a commit follows an interrupt, and would otherwise begin these steps again.
        self._begun, self._begun_steps, self._begun_size = begun, len(self.steps), self.size

    def _clear(self) -> None:
        self.steps: list[RecordStep] = []
        self._begun = []
        self.rows = self.size = self._begun_steps = self._begun_size = 0


def pieces_of(reader: Reader) -> Iterator[Records]:
    """The records that `Steps` would flatten."""
    ready: deque[Records] = deque()
    try:
        for _ in reader.gather(lambda records, parent: ready.append(records)):
            while ready:
                yield ready.popleft()
    except IncompleteReadError:
        yield from ready
        raise
    yield from ready
