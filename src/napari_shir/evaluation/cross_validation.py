"""Running the folds. Each fold's cases are queries, and the others train and are the archive."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np

from napari_shir.atomic import staged_outside
from napari_shir.errors import ModelError, ShirError
from napari_shir.evaluation import answers
from napari_shir.evaluation.answers import CHANCE, FoldMethods, QueryResult
from napari_shir.evaluation.dataset import groups_by_column, load_dataset
from napari_shir.evaluation.methods import (
    ReportFold,
    SlideFold,
    fit_slides,
    fold_indexes,
    fused_methods,
    patch_method,
    text_methods,
)
from napari_shir.evaluation.summary import Evaluation, summarise
from napari_shir.library import Case, Library, have_two_diagnoses, postponing_erasure
from napari_shir.library.models.files import dated_name
from napari_shir.metrics.splits import assign_folds
from napari_shir.options import KEPT_PATCHES, SAMPLED_PATCHES, SearchOptions
from napari_shir.progress import Progress
from napari_shir.search.archive_index import ArchiveIndex
from napari_shir.search.fusion import CaseOrder
from napari_shir.training.data.examples import ExampleSource
from napari_shir.training.fitting import FitContext, require_labels
from napari_shir.training.job import model_in_use, starting_basis
from napari_shir.training.recipes import recipe_named
from napari_shir.wording import counted

MAX_QUERIES_PER_FOLD = 400  # every query ranks the whole archive, and is written out
_CHANCE_DRAWS = 20
SLIDES, REPORTS, FUSED = "slides", "reports", "fused"


@dataclass(frozen=True)
class EvaluateOptions:
    """The settings of `Engine.evaluate`, which are those of `shir evaluate`.

    The evaluation checks them, and raises `ShirError` for one that it cannot use.

    Args:
        recipe: "default", "frozen", "quick" or "paper".
        scale: The models' µm/px: 0.25, 0.5, 1 or 2. By default each fold chooses its own.
        encoder: A timm name, a Hugging Face id, or a weights file or folder. By default it is that
            of the model in use, as it was pretrained.
        exclude_same: A column, such as "site". A match may not share the query's value in it.
        folder: A new or empty folder for the results. By default one is made in the library.
        keep_models: Whether to save each fold's models with the results.
        relevance: A report category, such as "pT", to judge matches by in place of the labels.
        patches: Whether to run the paper's ranking by patches for cases that have both slides and
            reports. It encodes the slides again in each fold.
        sampled_patches: How many patches that ranking samples.
        kept_patches: How many of those it keeps.
    """

    recipe: str = "default"
    scale: float | None = None
    encoder: str | None = None
    exclude_same: str | None = None
    folder: Path | None = None
    keep_models: bool = False
    relevance: str | None = None
    patches: bool = True
    sampled_patches: int = SAMPLED_PATCHES
    kept_patches: int = KEPT_PATCHES


def evaluate(library: Library, options: EvaluateOptions, progress: Progress) -> Evaluation:
    """Cross-validate a library, write the results' folder, and return the figures."""
    name = dated_name(recipe_named(options.recipe).name)
    folder = (options.folder or library.root / "evaluations" / name).absolute()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ShirError(f"{folder} is not empty. Give a new folder for the results.")
    with postponing_erasure(library), staged_outside(folder) as results:
        run = _EvaluationRun(library, options, progress)
        results.mkdir()
        run.do_folds(results)
        evaluation = run.summary(folder)
        (results / "results.json").write_text(evaluation.model_dump_json(indent=2), "utf-8")
        from napari_shir.evaluation.report import write_report  # matplotlib is slow to import

        write_report(results / "report.html", evaluation, run.outcomes[run.main], run.dataset.paths)
    return evaluation


class _EvaluationRun:
    def __init__(self, library: Library, options: EvaluateOptions, progress: Progress) -> None:
        # Made only to check the two counts.
        SearchOptions(sampled_patches=options.sampled_patches, kept_patches=options.kept_patches)
        self._library, self._options, self._progress = library, options, progress
        self.dataset = dataset = load_dataset(library, options.relevance, progress)
        require_labels(dataset.cases)
        self._groups = groups_by_column(dataset.cases, options.exclude_same)
        self._fold_of = assign_folds(dataset.cases)
        self.folds = sorted(set(self._fold_of.values()))
        has_slides = self._can_train([path.case for path in dataset.paths])
        has_reports = self._can_train([report.case for report in dataset.corpus.reports.values()])
        if not has_slides and not has_reports:
            raise ModelError(
                "Without one of the folds, fewer than two diagnoses are left to train on. "
                "Cross-validation needs more patients."
            )
        self.main = SLIDES if has_slides else REPORTS
        self._basis = None
        if has_slides:
            in_use = model_in_use(library)
            self._basis = starting_basis(library, options.scale, options.encoder, in_use)
        self._masked = dataset.corpus.masked() if has_reports else None
        self.outcomes: dict[str, dict[str, list[QueryResult]]] = {}  # by section, then by method
        self._scales: dict[str, float] = {}
        self._problems: dict[str, None] = {}

    def do_folds(self, results: Path) -> None:
        cases = self.dataset.cases
        indexes: Iterator[ArchiveIndex | None] = repeat(None)
        with ExitStack() as stack:
            if self._basis:
                source = ExampleSource(self._library, self._progress)
                encoder = self._basis.pretrained
                archives = [_ids(self._archive(fold)) for fold in self.folds]
                made = fold_indexes(self._library, encoder, cases, archives, source)
                indexes = stack.enter_context(made)
                self._problems |= source.problems
            for number, fold in enumerate(self.folds, 1):
                self._do_fold(number, fold, next(indexes), results)

    def _archive(self, fold: str) -> list[Case]:
        return [case for case in self.dataset.cases if self._fold_of[case.case_id] != fold]

    def _queries(self, fold: str) -> list[Case]:
        cases = [case for case in self.dataset.cases if self._fold_of[case.case_id] == fold]
        taken = np.random.default_rng(0).permutation(len(cases))[:MAX_QUERIES_PER_FOLD]
        return [cases[position] for position in sorted(taken.tolist())]

    def _do_fold(self, number: int, fold: str, index: ArchiveIndex | None, results: Path) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            self._progress(f"Fold {number} of {len(self.folds)}: {stage}", done, total)

        options, queries = self._options, self._queries(fold)
        case_order = CaseOrder(self._archive(fold))
        sections, slides = {}, None
        if self._basis and index:
            training, asking = (
                [path for path in self.dataset.paths if path.case.case_id in ids]
                for ids in map(_ids, (case_order.cases, queries))
            )
            source = ExampleSource(self._library, progress)
            context = FitContext(recipe_named(options.recipe), source, index)
            slides = fit_slides(self._basis, case_order, training, asking, context)
            sections[SLIDES], self._scales[fold] = slides.compared, slides.model.scale
            self._problems |= slides.source.problems
            if options.keep_models:
                replace(slides.model, name=f"fold-{number}").save(results / "models")
        if self._masked:
            plain, masked = (
                ReportFold(corpus, case_order, slides.trial if slides else None, progress)
                for corpus in (self.dataset.corpus, self._masked)
            )
            asked = [case for case in queries if case.case_id in self._masked.reports]
            sections[REPORTS] = text_methods(options.recipe, plain, masked, asked)
            if slides:
                sections[FUSED] = self._fused(slides, plain, masked, case_order)
            if options.keep_models and plain.model:
                replace(plain.model, name=f"fold-{number}-reports").save(results / "models")
        for section, compared in sections.items():
            folder = results if section == self.main else results / section
            for query in compared.queries:
                scored = self._score_query(query, fold, compared, case_order, folder)
                for method, outcome in scored.items():
                    self.outcomes.setdefault(section, {}).setdefault(method, []).append(outcome)

    def summary(self, folder: Path) -> Evaluation:
        if self.main not in self.outcomes:
            raise ModelError("No case has tissue that could be encoded.")
        sections = {name: summarise(own) for name, own in self.outcomes.items()}
        main = sections.pop(self.main)
        notes = [*main.notes]
        if main.queries < len(self.dataset.cases):
            notes.append(
                f"Of {len(self.dataset.cases):,} cases, {main.queries:,} were queries: those with "
                f"usable {self.main}, and at most {MAX_QUERIES_PER_FOLD} a fold."
            )
        own = self.outcomes[self.main][self._options.recipe]
        if self.main == SLIDES and (unfamiliar := sum(o.diagnosis is None for o in own)):
            notes.append(
                f"No diagnosis was offered for {counted(unfamiliar, 'case')} that nothing in the "
                "archive resembles. That counts as a miss in top-1 and top-3."
            )
        if problems := list(self._problems):
            slides = counted(len(problems), "slide")
            notes.append(f"{slides} could not be used, such as: {problems[0]}")
        return Evaluation(
            **dict(main.model_copy(update={"notes": notes})),
            recipe=self._options.recipe,
            compares=self.main,
            encoder=self._basis.pretrained.card.credit if self._basis else None,
            scales=self._scales,
            excluded_column=self._options.exclude_same,
            relevance=self._options.relevance or "label",
            reports=sections.get(REPORTS),
            fused=sections.get(FUSED),
            folder=folder,
        )

    def _can_train(self, cases: Sequence[Case]) -> bool:
        return all(
            have_two_diagnoses(case for case in cases if self._fold_of[case.case_id] != fold)
            for fold in self.folds
        )

    def _fused(
        self, slides: SlideFold, plain: ReportFold, masked: ReportFold, case_order: CaseOrder
    ) -> FoldMethods:
        """Make the fused methods, among the cases that have both a slide and a report."""
        options, patches = self._options, None
        queries, candidates = (
            [case for case in cases if case.case_id in self.dataset.corpus.reports]
            for cases in (slides.compared.queries, slides.compared.candidates)
        )
        if options.patches:
            library, counts = self._library, (options.sampled_patches, options.kept_patches)
            patches = patch_method(slides, case_order, queries, candidates, library, counts)
        image = slides.compared.methods[options.recipe]
        methods = fused_methods(options.recipe, image, patches, plain, masked)
        return FoldMethods(methods, queries, candidates)

    def _score_query(
        self, query: Case, fold: str, compared: FoldMethods, case_order: CaseOrder, folder: Path
    ) -> dict[str, QueryResult]:
        own = self._groups[query.case_id]
        candidates = [c for c in compared.candidates if own.isdisjoint(self._groups[c.case_id])]
        allowed = _ids(candidates)
        given = {
            name: answers.answer_of(method(query), case_order, allowed)
            for name, method in compared.methods.items()
        }
        folder.mkdir(exist_ok=True)
        answers.append_judgements(folder, query, candidates)
        for name, answer in given.items():
            answers.append_run(folder, name, query, answer.hits)
        random = np.random.default_rng(list(query.case_id.encode()))
        hits = sorted(given[self._options.recipe].hits, key=lambda hit: hit.case_id)
        draws = {name: [answer] for name, answer in given.items()}
        draws[CHANCE] = [answers.shuffled(hits, random) for _ in range(_CHANCE_DRAWS)]
        return {name: answers.score_query(query, fold, own) for name, own in draws.items()}


def _ids(cases: Sequence[Case]) -> set[str]:
    return {case.case_id for case in cases}
