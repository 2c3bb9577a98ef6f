"""Which organs the matches can be narrowed to, and which of them to offer."""

from collections import Counter

from napari_shir.library.cases.case_list import withheld_by
from napari_shir.library.organs import ArchiveOrgans, OrganList
from napari_shir.library.reports import NOT_STATED
from napari_shir.options import Blinding
from napari_shir.reports.categories import ORGAN
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented, WorkQueue, ignore

_NO_ORGANS = ArchiveOrgans({}, {}, 0)
_LEADING_MATCHES = 5


class OrganChoice(Evented):
    """Lists the archive's organs in the background, and narrows the search to one of them."""

    def __init__(
        self,
        loop: models.EventLoop,
        library: models.CurrentLibrary,
        disclosure: models.Disclosure,
        visible: models.VisibleState,
        query: models.SearchQuery,
    ) -> None:
        self.archive = _NO_ORGANS  # without the cases that a blinded reader has still to read
        self._library, self._disclosure = library, disclosure
        self._visible, self._query = visible, query
        self._reads = WorkQueue(loop, ignore)  # whatever else is tried will say why it failed
        self._list: OrganList | None = None
        self._listed_for: tuple[OrganList | None, Blinding | None] = (None, None)
        library.closing.connect(self._forget_library)
        library.edited.connect(self._load)
        loop.watch(self._follow, disclosure)

    @property
    def is_offered(self) -> bool:
        """Whether there are organs to choose between, and the reader may see them."""
        return len(self.archive.counts) > 1 and not self._visible.is_blind

    @property
    def chosen(self) -> tuple[str, ...]:
        """The organs that the search is narrowed to."""
        return tuple(name for name in self._query.where.get(ORGAN, ()) if name != NOT_STATED)

    @property
    def is_narrowed(self) -> bool:
        """Whether the search is narrowed to any organ."""
        return bool(self.chosen)

    @property
    def includes_unknown(self) -> bool:
        """Whether a narrowed search keeps the cases whose organ is not known."""
        return NOT_STATED in self._query.where.get(ORGAN, ())

    @property
    def suggested(self) -> str | None:
        """The open case's organ, or else the commonest among the leading matches."""
        reading, answer, organs = self._visible.reading, self._visible.answer, self.archive.by_case
        own = organs.get(reading.slide.case_id or "", ()) if reading else ()
        matches = answer.result.matches[:_LEADING_MATCHES] if answer else []
        leading = Counter(name for match in matches for name in organs.get(match.case_id, ()))
        ranked = (*own, *(name for name, _ in leading.most_common()))
        return next((name for name in ranked if name in self.archive.counts), None)

    def narrow(self, organ: str | None) -> None:
        """Keep only this organ's cases, or with None those of all organs."""
        unknown = [NOT_STATED] * self.includes_unknown
        self._query.narrow(ORGAN, [organ, *unknown] if organ else [])

    def switch_unknown(self) -> None:
        """Let in the cases whose organ is not known, or leave them out again."""
        if self.is_narrowed:
            self._query.narrow(ORGAN, [*self.chosen, *[NOT_STATED] * (not self.includes_unknown)])

    def _follow(self) -> None:
        if self._list is None and (library := self._library.library):
            self._list = OrganList(library)
        if (terms := (self._list, self._disclosure.exclusions)) != self._listed_for:
            self._listed_for, self.archive = terms, _NO_ORGANS
            self._load()

    def _load(self) -> None:
        library, (organs, blinding) = self._library.library, self._listed_for
        if library and organs:
            self._reads.submit_latest(
                lambda: organs.read(withheld_by(library, blinding) if blinding else ()), self._keep
            )

    def _keep(self, archive: ArchiveOrgans) -> None:
        self.archive = archive

    def _forget_library(self) -> None:
        self._reads.restart()
        self._list, self._listed_for, self.archive = None, (None, None), _NO_ORGANS
