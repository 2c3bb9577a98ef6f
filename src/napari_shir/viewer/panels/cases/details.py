"""What a case's window shows, and what each removal takes with it. It knows no Qt."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from napari_shir.library import Case, Library, SlideRecord
from napari_shir.library.cases.case_list import CaseKey, has_case, slides_of
from napari_shir.library.erasure.removal import remove_case, remove_path, remove_slide
from napari_shir.paths import BrowsingPath, Origin
from napari_shir.wording import counted

_FOR_GOOD = "This cannot be undone."


@dataclass(frozen=True)
class Removal:
    question: str
    verb: str
    act: Callable[[Library], None]
    slide_ids: frozenset[int] = frozenset()  # that go


@dataclass(frozen=True)
class Details:
    case: Case | None  # None for a slide that belongs to no case
    slides: dict[int, SlideRecord]
    paths: dict[int, BrowsingPath]
    outline_counts: dict[int, int]  # by slide
    label_names: list[str]

    @property
    def title(self) -> str:
        if self.case:
            return f"Case {self.case.case_id}"
        return f"{next(iter(self.slides.values())).path.name} (no case)"

    @property
    def columns(self) -> dict[str, str]:
        if (case := self.case) is None:
            return {}
        return {
            "patient": case.patient_id,
            **({"fold": case.fold} if case.fold else {}),
            **case.columns,
        }

    def case_removal(self, case: Case) -> Removal:
        parts = _listed(
            [
                counted(len(self.slides), "slide"),
                counted(len(self.paths), "path"),
                counted(sum(self.outline_counts.values()), "outline"),
                *["its report"] * case.has_report,
            ]
        )
        return Removal(
            f"Remove case {case.case_id} from the library?\n\nWith it go {parts}. It will never "
            f"be recommended. The slides' files stay where they are. {_FOR_GOOD}",
            "Remove case",
            lambda library: remove_case(library, case.case_id),
            frozenset(self.slides),
        )

    def slide_removal(self, slide_id: int) -> Removal:
        on_it = [[view.slide_id == slide_id for view in x.views] for x in self.paths.values()]
        parts = _listed(
            [
                counted(self.outline_counts.get(slide_id, 0), "outline"),
                f"{counted(sum(map(sum, on_it)), 'view')} on it",
                f"{counted(sum(map(all, on_it)), 'path')} with no other view",
            ]
        )
        return Removal(
            f"Remove {self.slides[slide_id].path.name} from the library?\n\nWith it go {parts}. "
            f"Its file stays where it is. {_FOR_GOOD}",
            "Remove slide",
            lambda library: remove_slide(library, slide_id),
            frozenset({slide_id}),
        )

    def path_removal(self, path_id: int) -> Removal:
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
        return Removal(
            f"{question} {_FOR_GOOD}", "Remove path", lambda library: remove_path(library, path_id)
        )


def read_details(library: Library, key: CaseKey) -> Details | None:
    """None if it has been removed."""
    slides = slides_of(library, key)
    if isinstance(key, str):
        if not has_case(library, key):
            return None
        case, paths = library.case(key), library.paths.of_case(key)
    elif slides:
        case, paths = None, library.paths.of_slide(slides[0])
    else:
        return None
    return Details(
        case,
        {slide.id: slide for slide in slides},
        {path.id: path for path in paths},
        library.outlines.counts(slide.id for slide in slides),
        library.label_list.names(),
    )


def _listed(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}"
