"""The stages of a job, as a reader would put them. The command line keeps the technical names."""

_PLAIN = {
    "Preparing slides for search": (
        *("Indexing", "Indexing a sample of each slide", "Sampling the archive"),
        *("Sampling the tissue index", "Fitting the index"),
    ),
    "Waiting for other slides to be prepared": ("Waiting for another run of indexing",),
    "Choosing the fields to learn from": (
        *("Finding the telling tissue", "Checking the telling tissue"),
        "Choosing fields",
    ),
    "Reading the tissue": ("Sampling tiles", "Reading features"),
    "Adapting to your slides": ("Fine-tuning the encoder",),
    "Learning without the test patients": ("Validating",),
    "Trying it on the test patients": ("Scoring the trial", "Coding the archive's paths"),
    "Learning from all the cases": ("Training",),
    "Learning where each diagnosis shows": ("Learning the evidence map",),
    "Comparing it with guessing": ("Testing the first fit against chance",),
    "Comparing it with the untrained search": ("Scoring the baselines",),
    "Comparing it with the model in use": ("Scoring the model in use",),
    "Checking the list of cases": ("Checking the catalogue",),
    "Checking what was prepared for search": ("Checking features", "Checking the tissue index"),
}
_BY_STAGE = {stage: plain for plain, stages in _PLAIN.items() for stage in stages}


def plain_stage(stage: str) -> str:
    """Name a job's stage in plain words. A name that is plain already stays."""
    return _BY_STAGE.get(stage, stage)
