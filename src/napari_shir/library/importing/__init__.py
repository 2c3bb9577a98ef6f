"""Import cases from a table or a folder. Start with `run.py`, which takes these steps.

- Read: `case_table.py` or `case_folder.py` gives the `entries.py` values, and `patients/` infers
  missing patients.
- Open: `opening.py` opens the slides and proposes views on them.
- Plan: `plan.py` compares the cases with `stored_cases.py`, and writes nothing.
- Save: `batch.py` writes the plan and its history entry in one transaction.

Bad rows are collected in `problems.py`, and `summary.py` reports the result.
"""
