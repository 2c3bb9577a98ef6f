"""How often a report's diagnosis line names its tumour, and how often its organ is right.

    python benchmarks/diagnosis_lines.py TABLE [development|test] [--show]

TABLE has the columns case_id, label (a TCGA project code) and report. A hash of the id puts each
report in one half. The rules were written on the development half. --show prints each line.
"""

import argparse
import csv
import re
import statistics
import time
import zlib
from pathlib import Path

from napari_shir.reports.categories import Rules

BASELINE_CHARS = 200
ADENO, SQUAMOUS = r"adeno\W{0,2}carcinoma", r"squamous.{0,30}carcinoma|carcinoma.{0,30}squamous"
RENAL = r"renal\W+cell\W+carcinoma|carcinoma.{0,30}(renal|kidney)"
# By project code: its organ, and the words that name its tumour. "Carcinoma" alone does not.
PROJECTS = {
    "ACC": ("adrenal gland", r"cortical\W+(carcinoma|neoplasm)"),
    "BLCA": ("bladder", r"(urothelial|transitional).{0,30}carcinoma|carcinoma.{0,30}urothelial"),
    "BRCA": (
        "breast",
        r"(duct|lobular|mammary|breast|mucinous|medullary|metaplastic|papillary).{0,30}carcinoma"
        r"|carcinoma.{0,30}(duct|lobular|breast|no special)",
    ),
    "CESC": ("cervix", f"{SQUAMOUS}|{ADENO}"),
    "CHOL": ("liver", f"cholangio|{ADENO}"),
    "COAD": ("colon", ADENO),
    "ESCA": ("oesophagus", f"{SQUAMOUS}|{ADENO}"),
    "HNSC": ("head and neck", SQUAMOUS),
    "KICH": ("kidney", f"{RENAL}|chromophobe"),
    "KIRC": ("kidney", rf"{RENAL}|clear\W+cell.{{0,30}}carcinoma"),
    "KIRP": ("kidney", f"{RENAL}|papillary.{{0,30}}carcinoma"),
    "LIHC": ("liver", r"hepatocellular\W+carcinoma|hepatoma"),
    "LUAD": ("lung", rf"{ADENO}|alveolar\W+carcinoma"),
    "LUSC": ("lung", SQUAMOUS),
    "MESO": ("pleura", "mesothelioma"),
    "PAAD": ("pancreas", rf"{ADENO}|ductal\W+carcinoma"),
    "READ": ("rectum", ADENO),
    "SKCM": ("skin", "melanoma"),
    "STAD": ("stomach", f"{ADENO}|signet"),
    "TGCT": ("testis", r"seminoma|germ\W+cell|embryonal|teratoma|yolk"),
    "THCA": ("thyroid", r"(papillary|follicular).{0,30}carcinoma|carcinoma.{0,30}papillary"),
    "UVM": ("eye", "melanoma"),
}


def half_of(case_id: str) -> str:
    return "test" if zlib.crc32(case_id.encode()) % 2 else "development"


def main(table: Path, half: str, show: bool) -> None:
    with table.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if half_of(row["case_id"]) == half]
    rules, outcomes, times_ms, lengths = Rules.load(), [], [], []
    for row in rows:
        text, (organ, tumour) = row["report"], PROJECTS[row["label"]]
        started = time.process_time()
        line = rules.diagnosis(text)
        times_ms.append(1000 * (time.process_time() - started))
        words, found = line.words if line else "", rules.organ(text)
        lengths += [len(words)] * bool(line)
        names = re.compile(tumour, re.IGNORECASE).search
        is_named, is_organ = bool(names(words)), bool(found and found.value == organ)
        outcomes.append(
            {
                "A line is found": bool(line),
                "The line names the tumour": is_named,
                f"The first {BASELINE_CHARS} characters name it": names(text[:BASELINE_CHARS]),
                "The whole report names it": names(text),
                "The organ is right": is_organ,
                "The organ is wrong": found and not is_organ,
                "No organ is found": not found,
            }
        )
        if show:
            marks = f"{'+' if is_named else '-'}{'+' if is_organ else '-'}"
            print(marks, row["case_id"], row["label"], found.value if found else "?", "|", words)
    print(f"{len(rows)} reports, a median of {statistics.median(times_ms):.1f} ms for a line")
    print(f"A line has a median of {statistics.median(lengths):.0f} characters")
    for title in outcomes[0]:
        count = sum(bool(outcome[title]) for outcome in outcomes)
        print(f"{title}: {count}/{len(rows)} ({count / len(rows):.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("half", nargs="?", choices=("development", "test"), default="test")
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    main(arguments.table, arguments.half, arguments.show)
