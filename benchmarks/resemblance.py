"""The figures of docs/studies/resemblance.md, through the public API, and pictures to judge by eye.

    python benchmarks/resemblance.py DATA FOLDER [biopsies] [sections] [kinds]

FOLDER gets the libraries and the pictures. `kinds` first runs `shir evaluate` on tcga/cases.csv
for its folds' models, unless FOLDER/tcga holds that evaluation already.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from figures import Figures
from folds import Fold, Row, evaluated, folds, read_rows, shir, show
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import binary_dilation

from napari_shir import Engine, Library, SearchOptions
from napari_shir.api.types import Match
from napari_shir.slides import Rect, Slide, open_slide

CROP_UM, CROPS_A_SLIDE, DENSITY_CHANGE = 300, 24, 0.25
BOX_UM, OTHER, CANCER = 200, 1, 2
SERIAL = ("duodenum-adenoma", "esophagitis", "signet-ring")
PENS = ((25, 25, 30), (30, 60, 160), (30, 130, 80), (200, 40, 50))
INKED_FIELD_UM, PICTURE_PX = 1700, 200

Captioned = tuple[Image.Image, str]


def boxes_on_tissue(slide: Slide, area: Rect, count: int, seed: int) -> list[Rect]:
    """Squares of `CROP_UM` at random places in the area, each at least 60% tissue."""
    random, side, found = np.random.default_rng(seed), round(CROP_UM / slide.mpp), []
    while len(found) < count:
        corner = random.integers((area.x, area.y), (area.right - side, area.bottom - side))
        if slide.read_tissue(box := Rect(*corner.tolist(), side, side), 32, 32).mask.mean() >= 0.6:
            found.append(box)
    return found


def found_again(engine: Engine, rows: list[Row], folder: Path) -> list[bool]:
    """Whether the best match of each turned and restained crop holds the centre of its place."""
    random, hits = np.random.default_rng(0), []
    for row in rows:
        slide = open_slide(row["slide"])
        for box in boxes_on_tissue(slide, slide.bounds, CROPS_A_SLIDE, len(hits)):
            turned = np.rot90(slide.read(box, box.width, box.height), random.integers(1, 4))
            density = 1 + random.uniform(-DENSITY_CHANGE, DENSITY_CHANGE)
            file = folder / f"crop-{len(hits)}.png"
            Image.fromarray((255 * (turned / 255) ** density).astype(np.uint8)).save(file)
            best = engine.similar_regions_of_slide(file, mpp=slide.mpp, top=1).matches
            file.unlink()
            centre = Rect(box.x + box.width // 2, box.y + box.height // 2, 1, 1)
            hits.append(
                any(m.case_id == row["case_id"] and m.view.rect.intersection(centre) for m in best)
            )
    return hits


def inked_pair(slide: Slide, pen: tuple[int, int, int], folder: Path) -> list[Path]:
    """A field with tissue and glass: as it is, and with strokes of pen on the glass."""
    side = round(INKED_FIELD_UM / slide.mpp)
    fields = (
        Rect(min(box.x, slide.width - side), min(box.y, slide.height - side), side, side)
        for box in boxes_on_tissue(slide, slide.bounds, 10, 0)
    )
    masks = {field: slide.read_tissue(field, 100, 100).mask for field in fields}
    field = min(masks, key=lambda field: abs(masks[field].mean() - 0.35))
    clean, strokes = Image.fromarray(slide.read(field, side, side)), Image.new("L", (100, 100))
    ImageDraw.Draw(strokes).line([(5, 95), (25, 5), (50, 95), (75, 5), (95, 95)], 215, 10)
    ink = Image.fromarray(np.array(strokes) * ~binary_dilation(masks[field], iterations=4))
    ink = ink.resize(clean.size, Image.Resampling.BICUBIC).filter(ImageFilter.BoxBlur(4))
    files = [folder / f"{slide.path.stem}-{name}.png" for name in ("clean", "inked")]
    clean.save(files[0], compress_level=1)
    Image.composite(Image.new("RGB", clean.size, pen), clean, ink).save(files[1], compress_level=1)
    return files


def biopsies(data: Path, folder: Path, figures: Figures) -> None:
    rows = read_rows(table := data / "biopsies" / "cases.csv")
    stained = [row for row in rows if row["stain"] == "H&E"]
    right = [open_slide(row["slide"]).tissue.is_he == (row in stained) for row in rows]
    figures.check("Slides with the right is_he", [sum(right)], "≥", len(rows))
    hits = found_again(engine_of(table, folder / "biopsies"), stained, folder)
    figures.check(f"Found again, of {len(hits)} crops", [np.mean(hits)], "≥", 0.9)

    faults = data / "faults" / "ink"
    engine = engine_of(faults / "cases.csv", folder / "ink")
    firsts = [engine.recommend_slide(x).matches[0].case_id for x in faults.glob("query-*.tif")]
    figures.check("Wrong first matches in faults/ink", [sum(x != "clean" for x in firsts)], "≤", 0)


def changed_by_pen(engine: Engine, data: Path, folder: Path) -> list[bool]:
    """Among other patients' cases, where the first match is a close race."""
    changed, by_look = [], SearchOptions(order="resemblance")
    rows = [row for row in read_rows(data / "biopsies" / "cases.csv") if row["stain"] == "H&E"]
    for number, slide in enumerate(open_slide(row["slide"]) for row in rows):
        clean, inked = (
            engine.recommend_slide(file, [open_slide(file).bounds], slide.mpp, 1, options=by_look)
            for file in inked_pair(slide, PENS[number % len(PENS)], folder)
        )
        changed.append([m.case_id for m in clean.matches] != [m.case_id for m in inked.matches])
    return changed


def sections(data: Path, folder: Path, figures: Figures) -> None:
    """Each slide's second section is archived, and ten boxes of its first section ask."""
    slides, firsts = {n: open_slide(data / "biopsies" / f"{n}.tif") for n in SERIAL}, {}
    for name, slide in slides.items():
        x, y = (slide.width // 2, 0) if slide.width > slide.height else (0, slide.height // 2)
        firsts[name] = first = Rect(0, 0, x or slide.width, y or slide.height)
        if not (file := folder / f"{name}.tif").exists():
            pixels = slide.read_level(0, x, y, first.width, first.height)
            tifffile.imwrite(file, pixels, tile=(512, 512), compression="zstd")
    lines = [f"{name},{name}.tif,{slide.mpp},{name}" for name, slide in slides.items()]
    (table := folder / "sections.csv").write_text("\n".join(["case_id,slide,mpp,label", *lines]))
    engine, in_own_section = engine_of(table, folder / "sections"), []
    for name, slide in slides.items():
        columns = []
        for box in boxes_on_tissue(slide, firsts[name], 10, 0):
            matches = engine.similar_regions_of_slide(slide.path, box).matches
            in_own_section.append(matches[0].case_id == name)
            own = next(match for match in matches if match.case_id == name)
            columns.append([picture(slide, box, "Query"), match_picture(engine.library, own)])
        pairs = [[*columns[n], *columns[n + 1]] for n in range(0, len(columns), 2)]
        write_sheet(pairs, folder / f"serial-{name}.png")
    figures.note("First matches that are in the query's other section", [np.mean(in_own_section)])


@cache
def mask_of(image: Path) -> np.ndarray:
    return np.asarray(Image.open(image.parents[1] / "masks" / f"{image.stem}.png"))


def share_of(kind: int, image: Path, rect: Rect) -> float:
    return float(np.mean(mask_of(image)[rect.y : rect.bottom, rect.x : rect.right] == kind))


def pure_box(row: Row, kind: int) -> Rect | None:
    """A square of `BOX_UM` at random, over 90% of which is of this kind.

    The masks count glass as other tissue, so at least half of the square must be tissue.
    """
    image, side = Path(row["slide"]), round(BOX_UM / float(row["mpp"]))
    random = np.random.default_rng([kind, int(image.stem)])
    corners = random.integers(0, np.subtract(mask_of(image).shape[::-1], side), (100, 2))
    boxes = (Rect(x, y, side, side) for x, y in corners.tolist())
    pure = (box for box in boxes if share_of(kind, image, box) > 0.9)
    slide = open_slide(image, float(row["mpp"]))
    return next((box for box in pure if slide.read_tissue(box, 32, 32).mask.mean() >= 0.5), None)


def ask_kind(fold: Fold, row: Row, kind: int, box: Rect) -> tuple[dict[str, float], list[Match]]:
    """Each way of asking's share of five regions of the same kind; and the region search's five."""
    engine, image, mpp = fold.engine, row["slide"], float(row["mpp"])

    def is_same(match: Match) -> bool:
        slide = engine.library.slide(match.view.slide_id)
        return share_of(kind, slide.path, match.view.rect) > 0.5

    found = engine.similar_regions_of_slide(image, box, mpp=mpp, top=10)
    first = found.matches[:5]
    like, unlike = ([m.view for m in first if is_same(m) == right] for right in (True, False))
    again = engine.similar_regions_of_slide(image, box, mpp=mpp, top=10, like=like, unlike=unlike)
    unmarked = [m for m in again.matches if m.case_id not in {seen.case_id for seen in first}]
    trained, untrained = (
        engine.recommend_slide(image, [box], mpp, 5, options=SearchOptions(order=order))
        for order in ("diagnosis", "resemblance")
    )
    fives = {
        "Region search": first,
        "Its next five": found.matches[5:],
        "Its next five, once the first are marked": unmarked[:5],
        "Recommend, trained": trained.matches,
        "Recommend, by resemblance": untrained.matches,
    }
    shares = {name: sum(map(is_same, matches)) / 5 for name, matches in fives.items()}
    return shares | {"Called unfamiliar": found.unfamiliar}, first


def kinds(data: Path, folder: Path, figures: Figures) -> None:
    """Each fold's boxes ask the other four folds' cases, which its model was trained on."""
    table, answers, sheet = data / "tcga" / "cases.csv", defaultdict(list), []
    evaluated(table, folder / "tcga", "default")
    for fold in folds(table, folder / "tcga"):
        for row in fold.queries:
            for kind in (OTHER, CANCER):
                if box := pure_box(row, kind):
                    shares, first = ask_kind(fold, row, kind, box)
                    answers[kind].append((row["case_id"], shares))
                    if len(answers[kind]) % 20 == 0:
                        caption = (
                            f"Query: {row['label']}, {'cancer' if kind == CANCER else 'other'}"
                        )
                        query = picture(open_slide(row["slide"]), box, caption)
                        sheet.append(
                            [query, *(match_picture(fold.engine.library, m) for m in first)]
                        )
    write_sheet(sheet, folder / "matches.png")

    means = {}
    total = sum(map(len, answers.values()))
    for name in shares:
        # The two kinds count the same, however many boxes each has.
        means[name] = np.mean([np.mean([s[name] for _, s in own]) for own in answers.values()])
        for kind, own in answers.items():
            show(
                f"{name}, {'cancer' if kind == CANCER else 'other'}", [(p, s[name]) for p, s in own]
            )
    figures.check(f"Same kind, region search, {total} boxes", [means["Region search"]], "≥", 0.82)
    for name in ("Recommend, trained", "Recommend, by resemblance"):
        figures.check(f"Same kind, {name.lower()}", [means[name]], "≥", 0.78)
    gain = means["Its next five, once the first are marked"] - means["Its next five"]
    figures.check("Gain in the next five from marking five", [gain], "≥", 0.08)
    changed = changed_by_pen(fold.engine, data, folder)
    figures.check(f"First matches that pen changes, of {len(changed)}", [sum(changed)], "≤", 0)


def engine_of(table: Path, root: Path) -> Engine:
    if not root.exists():
        shir("import", root, table)
    return Engine(Library(root))


def picture(slide: Slide, rect: Rect, caption: str) -> Captioned:
    return Image.fromarray(slide.thumbnail(rect, PICTURE_PX)), f"{caption} ({rect.x}, {rect.y})"


def match_picture(library: Library, match: Match) -> Captioned:
    slide = library.slide(match.view.slide_id).open()
    return picture(slide, match.view.rect, f"{match.labels[0][:10]} {match.resemblance:.2f}")


def write_sheet(rows: Sequence[Sequence[Captioned]], file: Path) -> None:
    across, down = PICTURE_PX + 4, PICTURE_PX + 18
    sheet = Image.new("RGB", (across * len(rows[0]), down * len(rows)), "white")
    for y, row in enumerate(rows):
        for x, (image, caption) in enumerate(row):
            sheet.paste(image, (x * across, y * down + 14))
            ImageDraw.Draw(sheet).text((x * across, y * down + 2), caption, "black")
    sheet.save(file)
    print(f"  Wrote {file}", flush=True)


def main(data: str, folder: str, *names: str) -> int:
    parts, figures = (
        {part.__name__: part for part in (biopsies, sections, kinds)},
        Figures("Resemblance"),
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or parts:
        parts[name](Path(data).absolute(), Path(folder).absolute(), figures)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[2:] else __doc__)
