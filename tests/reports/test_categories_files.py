import re
from pathlib import Path

import pytest

from napari_shir.errors import ShirError
from napari_shir.reports.categories import Rules

MANUAL = Path(__file__).parents[2] / "docs/reference/report-categories.md"
CATEGORY = '[categories.size]\ntitle = "Size"\nvalues = ["small", "large"]\n'


def test_the_manuals_example_adds_categories(tmp_path: Path) -> None:
    example = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[0]
    (tmp_path / "kidney.toml").write_text(example, encoding="utf-8")
    found = Rules.load(tmp_path).extract("Fuhrman grade III, pT1b. No tumour necrosis.")
    assert {key: finding.value for key, finding in found.items()} == {
        "fuhrman_grade": "3",
        "necrosis": "absent",
        "pT": "T1b",
        "grade": "3",
    }


def test_a_missing_folder_gives_the_built_in_rules(tmp_path: Path) -> None:
    assert Rules.load(tmp_path / "rules").digest == Rules.load().digest


def test_the_digest_follows_the_rules_but_not_their_comments(tmp_path: Path) -> None:
    digests = []
    for content in (CATEGORY, "# A note\n" + CATEGORY, CATEGORY.replace("large", "big")):
        (tmp_path / "own.toml").write_text(content)
        digests.append(Rules.load(tmp_path).digest)
    assert Rules.load().digest != digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[categories", "Expected"),
        ("# µ", "not UTF-8"),
        ('[categories.size]\ntitle = "Size"', "categories.size.values"),
        (CATEGORY + "wieght = 1", "wieght"),
        (CATEGORY.replace("size]", "pT]"), "key or title of 'pT'"),
        (CATEGORY + 'sum_of = ["pT"]', "not numbers"),
        (CATEGORY + "[[rules]]\npattern = '(?P<size>small'", "not a regular expression"),
        (CATEGORY + "[[rules]]\npattern = '(?P<size>Small)'", "capital letter"),
        (CATEGORY + "[[rules]]\npattern = '(?P<shape>round)'", "no category 'shape'"),
        (CATEGORY + "[[rules]]\npattern = '{tiny}'", "not defined"),
        (CATEGORY + "[[rules]]\npattern = 'tiny'", "gives no value"),
        (CATEGORY + "[[rules]]\npattern = 'tiny'\nsets = { size = 'wee' }", "'wee' is not among"),
        (CATEGORY + "[[rules]]\npattern = '(?P<size>small)'\ncues = ['x']", "no cues named 'x'"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path: Path, content: str, cause: str) -> None:
    (tmp_path / "own.toml").write_text(content, encoding="cp1252")
    with pytest.raises(ShirError, match=rf"own\.toml.*{cause}"):
        Rules.load(tmp_path)
