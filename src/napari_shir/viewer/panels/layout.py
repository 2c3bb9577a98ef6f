"""What the dock shows, and where. To add a panel, write its file and add one line here.

Each entry is `module:Class`, under this package. `host.py` says how it is built and drawn.
"""

# From the top of the dock down. The welcome, while it shows, takes the place of the bars and tabs.
TOP = ("library_bar:LibraryBar", "banners:StatusBanners")
WELCOME = "first_run.welcome:Welcome"
BARS = (
    "cases.bar:CaseBar",
    "record_bar:RecordBar",
    "tools.scale_prompt:ScalePrompt",
    "own_reading:OwnReading",
)
TABS = {
    "Matches": "matches.page:MatchesPage",
    "Route": "path:PathPage",
    "Cases": "cases.page:CasesPage",
    "Report": "notes.report_page:ReportPage",
}
# These come and go below the cards, which therefore never move.
BOTTOM = (
    "training.window:TrainingSuggestion",
    "banners:NoticeBanners",
    "notes.panel:NotesPanel",
    "notes.footer:Footer",
)

# The Library menu, in groups. An entry's `present` is called, or the method that follows a dot.
MENU = (
    {"Open the sample library": "first_run.sample:SampleLibrary.open"},
    {
        "Import cases…": "first_run.import_window:CaseImportWindow",
        "Train…": "training.window:TrainingWindow",
        "Import routes…": "exchange.import_window:PathImportWindow",
        "Export routes…": "exchange.export_window:ExportWindow",
        "Labels…": "cases.windows:LabelsWindow",
        "History…": "cases.windows:HistoryWindow",
    },
    {"Check the library…": "upkeep:UpkeepWindow.check", "Back up…": "upkeep:UpkeepWindow.back_up"},
    {
        "Browse the archive…": "teaching.archive_window:ArchiveWindow",
        "Reader and blinding…": "reader:ReaderDialog",
        "Score sheet…": "teaching.score_sheet:ScoreSheet",
    },
)

# Parts that find their own place, in napari's window or in one of their own.
OTHERS = (
    "canvas_input:CanvasInput",
    "close_guard:CloseGuard",
    "job_progress:JobProgress",
    "next_case:NextCase",
    "compare.match_panel:MatchPanel",
    "compare.overview:SlideMap",
    "gallery.panel:Gallery",
    "tools.bar:SlideTools",
    "exchange.writer:PathWriter",
)
