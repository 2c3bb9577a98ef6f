"""Store which cases each model learned from, in the catalogue and never in the model's folder."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from napari_shir.library.catalogue.database import Catalogue


@dataclass(frozen=True)
class LearnedCase:
    """How one case took part in making a model."""

    labels: tuple[str, ...] = ()  # as the model names them; none if only its encoder saw the case
    is_tuned_on: bool = False  # it shaped the encoder or the scale, so it can validate neither
    scores: dict[str, float] = field(default_factory=dict)  # by metric, if a trial held it out


@dataclass(frozen=True)
class ModelCases:
    """A model's cases, by id.

    The list is incomplete for a model from another library, and once one of them is removed.
    """

    by_id: Mapping[str, LearnedCase] = field(default_factory=dict)
    is_complete: bool = False


def save_model_cases(db: sqlite3.Connection, model: str, cases: ModelCases) -> None:
    """Replace the model's list. Cases that the library has lost meanwhile are left out."""
    forget_model_cases(db, model)
    db.execute("INSERT INTO models VALUES (?, 0)", (model,))
    saved = db.executemany(
        "INSERT INTO model_cases SELECT ?, id, ?, ?, ? FROM cases WHERE id = ?",
        (
            (model, json.dumps(own.labels), own.is_tuned_on, json.dumps(own.scores), case_id)
            for case_id, own in cases.by_id.items()
        ),
    )
    if cases.is_complete and saved.rowcount == len(cases.by_id):
        db.execute("UPDATE models SET lists_all_cases = 1 WHERE name = ?", (model,))


def forget_model_cases(db: sqlite3.Connection, model: str) -> None:
    """Remove the model's list."""
    db.execute("DELETE FROM models WHERE name = ?", (model,))


def model_cases(
    catalogue: Catalogue, model: str, among: Collection[str] | None = None
) -> ModelCases:
    """Load a model's cases, or only those `among` these ids."""
    query = "SELECT case_id, labels, is_tuned_on, scores FROM model_cases WHERE model = ?"
    values = [model]
    if among is not None:
        query += " AND case_id IN (SELECT value FROM json_each(?))"
        values.append(json.dumps(list(among)))
    with catalogue.read() as db:
        listed = db.execute("SELECT lists_all_cases FROM models WHERE name = ?", (model,))
        is_complete = any(flag for (flag,) in listed)
        rows = db.execute(query, values).fetchall()
    by_id = {
        case_id: LearnedCase(tuple(json.loads(labels)), bool(is_tuned_on), json.loads(scores))
        for case_id, labels, is_tuned_on, scores in rows
    }
    return ModelCases(by_id, is_complete)


def sampled_cases(catalogue: Catalogue, model: str, most: int) -> dict[str, list[str]]:
    """Choose up to `most` evenly spread cases for each label, as the model names it."""
    by_label = defaultdict(list)
    query = "SELECT value, case_id FROM model_cases, json_each(labels) WHERE model = ?"
    for label, case_id in catalogue.rows(query, model):
        by_label[label].append(case_id)
    return {label: ids[:: math.ceil(len(ids) / most)] for label, ids in by_label.items()}
