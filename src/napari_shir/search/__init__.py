"""Scores the archive's cases against a query that is already encoded. No network runs here.

- `archive_index` searches by tissue, and is the file to open first. It finds places with `regions`,
  and `resemblance` turns their similarities into what a reader sees.
- `text` searches by report, through `scorers`.
- `fusion` joins the image's scores and the text's, which are a query's two *sides*.
- `differential` adapts a model's shares to a filter and to rare labels.
- `ranking` has the formula for a case's score.
- `numbering` numbers the cases, so that scores and masks can be arrays. It keeps their rows in
  `numbered_rows`.
"""
