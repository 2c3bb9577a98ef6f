"""Searches the archive by the text of its reports. Start with `report_index`.

It searches one `report_table` or more, whose terms are in a `term_matrix`. `report_cache` stores
each report's analysis, `slips` corrects a query, and `passages` quotes a match. `text_model` is the
trained classifier, with its `vocabulary`. `doc2vec` is the second paper's method, for comparison.
"""
