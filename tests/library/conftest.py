import sqlite3
import zlib
from contextlib import closing

import pytest
from PIL import Image

from napari_shir.library import CaseSource, ImportOptions, Library, import_cases
from napari_shir.library.catalogue.schema import APPLICATION_ID, MIGRATIONS

_VERSION_1_TABLES = (
    *("cases", "labels", "label_renames", "case_labels", "slides"),
    *("paths", "path_labels", "views", "outlines"),
)


class Lab:
    """A folder of small fields, and a library to import them into."""

    def __init__(self, folder):
        self.folder = folder
        self.root = folder.parent / "library"
        for name in ("a.png", "b.png", "c.png"):
            self.field(name)

    @property
    def library(self):
        return Library(self.root, create=False)

    def field(self, name, content=None):
        """Write an image that equals another only if their `content`, or else name, does."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        colour = tuple(zlib.crc32((content or name).encode()).to_bytes(4)[:3])
        Image.new("RGB", (64, 48), colour).save(path)
        return path

    def load(self, source, mpp=0.5, may_leave_out=None, choices=None, **options):
        source, chosen = CaseSource(source, mpp, **options), ImportOptions(**choices or {})
        return import_cases(self.root, source, may_leave_out=may_leave_out, options=chosen)

    def load_table(self, text, encoding="utf-8", **options):
        (self.folder / "cases.csv").write_bytes(text.encode(encoding))
        return self.load(self.folder / "cases.csv", **options)

    def labels(self):
        return {case.case_id: case.labels for case in self.library.cases()}

    def patients(self):
        return {case.case_id: case.patient_id for case in self.library.cases()}

    def store_as_version_1(self):
        """Leave in the catalogue only what its first format held."""
        file = self.root / "library.sqlite"
        later = file.rename(self.folder.parent / "later.sqlite")
        with closing(sqlite3.connect(file)) as db, db:
            for statement in MIGRATIONS[0]:
                db.execute(statement)
            db.commit()
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute("PRAGMA user_version = 1")
            db.execute("ATTACH ? AS later", (str(later),))
            for table in _VERSION_1_TABLES:
                names = ", ".join(row[1] for row in db.execute(f"PRAGMA main.table_info({table})"))
                db.execute(f"INSERT INTO main.{table} SELECT {names} FROM later.{table}")


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "slides")


@pytest.fixture
def library(lab):
    """Case A (Polyp) has slides 1 and 2; case B (Normal) has slide 3."""
    lab.load_table("case_id,slide,label\nA,a.png,Polyp\nA,b.png,\nB,c.png,Normal")
    return lab.library
