"""What a case's window shows, and what each removal takes with it. It knows no Qt."""

from collections.abc import Callable
from dataclasses import dataclass

from napari_shir.library import Case, Library, SlideRecord
from napari_shir.library.cases.case_list import CaseKey, has_case, slides_of
from napari_shir.library.erasure.removal import remove_case, remove_path, remove_slide
from napari_shir.paths import BrowsingPath, Origin
from napari_shir.viewer.panels.cases.editors import LibraryEditor
from napari_shir.wording import counted


@dataclass(frozen=True)
class Removal:
    """Something to remove from the library, with the question to ask first."""

    question: str
    verb: str
    act: Callable[[Library], None]
    slide_ids: frozenset[int] = frozenset()  # that go


@dataclass(frozen=True)
class CaseDetails:
    """A case with its slides and paths, each by id."""

    case: Case | None  # None for a slide that belongs to no case
    slides: dict[int, SlideRecord]
    paths: dict[int, BrowsingPath]
    outline_counts: dict[int, int]  # by slide
    label_names: list[str]  # all of the library's

    def case_removal(self) -> Removal:
        """Describe the removal of the whole case."""
        case = self.case
        assert case, "a slide of no case is offered only its own removal"
        parts = [counted(len(self.slides), "slide"), counted(len(self.paths), "path")]
        parts.append(counted(sum(self.outline_counts.values()), "outline"))
        *others, last = parts + ["its report"] * case.has_report
        return Removal(
            f"Remove case {case.case_id} from the library?\n\nWith it go {', '.join(others)} and "
            f"{last}. It will never be recommended. The slides' files stay where they are.",
            "Remove case",
            lambda library: remove_case(library, case.case_id),
            frozenset(self.slides),
        )

    def slide_removal(self, slide_id: int) -> Removal:
        """Describe the removal of one slide."""
        on_it = [[view.slide_id == slide_id for view in x.views] for x in self.paths.values()]
        outlines = counted(self.outline_counts.get(slide_id, 0), "outline")
        views, paths = counted(sum(map(sum, on_it)), "view"), counted(sum(map(all, on_it)), "path")
        return Removal(
            f"Remove {self.slides[slide_id].path.name} from the library?\n\nWith it go {outlines}, "
            f"{views} on it and {paths} with no other view. Its file stays where it is.",
            "Remove slide",
            lambda library: remove_slide(library, slide_id),
            frozenset({slide_id}),
        )

    def path_removal(self, path_id: int) -> Removal:
        """Describe the removal of one path."""
        path = self.paths[path_id]
        views = counted(len(path.views), "view")
        if path.origin is Origin.PROPOSED:
            question = (
                f"Remove the proposed path, with its {views}?\n\nThe case's tissue is still "
                "searched, but it is trained on only through a diagnostic reading."
            )
        else:
            question = (
                f"Remove the path of {path.reader or 'an unnamed reader'}?\n\nWith it go its "
                f"{views} and their notes, its diagnosis, and its logs."
            )
        return Removal(question, "Remove path", lambda library: remove_path(library, path_id))


class CaseEditor(LibraryEditor):
    """Reads the `CaseDetails` of the case at `key`, saves its labels, and removes its parts."""

    key: CaseKey = ""

    def save_labels(self, case_id: str, labels: tuple[str, ...]) -> None:
        """Replace a case's labels."""

        def done(_result: object) -> None:
            self.message = "Saved." + " With no label, this case is not recommended." * (not labels)

        self._change(lambda library: library.set_case_labels(case_id, labels), done)

    def remove(self, removal: Removal) -> None:
        """Carry out a removal that the user has confirmed."""
        reading = self._reading.reading
        if reading is None or reading.slide.id in removal.slide_ids:
            self._reading.close_slide()
        self._change(removal.act)

    def _read(self, library: Library) -> CaseDetails | None:
        slides = slides_of(library, key := self.key)
        if isinstance(key, str) and has_case(library, key):
            case, paths = library.case(key), library.paths.of_case(key)
        elif isinstance(key, int) and slides:
            case, paths = None, library.paths.of_slide(slides[0])
        else:
            return None
        return CaseDetails(
            case,
            {slide.id: slide for slide in slides},
            {path.id: path for path in paths},
            library.outlines.counts(slide.id for slide in slides),
            library.label_list.names(),
        )
