"""A pair's resemblance in plain words."""

# The least resemblance that earns each phrase. A half is the usual best match of another patient.
_LIKENESS = ((0.75, "Very alike"), (0.3, "Alike"), (0.08, "Partly alike"), (0, "Barely alike"))


def likeness(resemblance: float | None) -> str:
    """A pair's resemblance in a word or two; empty where there is no pair."""
    if resemblance is None:
        return ""
    return next(words for least, words in _LIKENESS if resemblance >= least)


def explain_resemblance(resemblance: float | None) -> str:
    """What a pair's resemblance means; empty where there is no pair."""
    if resemblance is None:
        return ""
    return (
        f"These two look more alike than {min(resemblance, 0.99):.0%} of the best matches between "
        "this archive's own patients. Diagnoses play no part in that."
    )
