"""The gallery: large pairs of the reader's tissue and the matches', beside the slide."""
