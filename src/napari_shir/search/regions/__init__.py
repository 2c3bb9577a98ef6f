"""Finds the places on the archive's slides that look like a region. Start with `places`.

A tile is divided into *cells*, and the index has a vector for each (`projection`). A query is a
*look* (`looks`). A *box* is a rectangle of cells of about the look's size (`boxes`).

A small archive has every box scored. A large one keeps only `summaries` in memory, makes a
`shortlist` from them, and reads just those boxes from disk (`summarised`).
"""
