"""The region that was searched for, and a card for each region like it."""

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_shir.viewer.blinding import blinded_notes
from napari_shir.viewer.pictures import Pictures
from napari_shir.viewer.region_search import RegionQuery
from napari_shir.viewer.widgets.basics import Banner, Line, Picture, button, label, row
from napari_shir.viewer.widgets.cards import CardList


class RegionsPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.picture, self.caption, self.heading = Picture(), Line(), Line("heading")
        self.picture.setFixedSize(68, 46)
        self.caption.set("Your region")
        self.extent = label("The dashed box is what was compared.", "quiet", wrap=True)
        self.back = button("Back to cases", "Show the matches of your whole path again.")
        self.search = button("Search region…")
        self.note, self.list = Banner(tone="caution"), CardList()

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addLayout(row(self.picture, self.caption, self.back, stretch=1))
        layout.addWidget(self.extent)
        layout.addWidget(self.note)
        layout.addLayout(row(self.heading, self.search))
        layout.addWidget(self.list, 1)

    def show_query(self, query: RegionQuery, pictures: Pictures, is_blinded: bool = False) -> None:
        result = query.result
        self.picture.set(pictures.get(query.searched or query.view))
        self.extent.setVisible(query.searched is not None)
        is_unfamiliar = result and result.unfamiliar and result.matches
        title = "Least distant regions" if is_unfamiliar else "Similar regions"
        self.heading.set(title if result else "Searching…")
        notes = result.notes if result else []
        self.note.say(" ".join(blinded_notes(notes) if notes and is_blinded else notes))
        self.list.show_matches(result.matches if result else (), pictures)
        if result is None:
            self.list.verticalScrollBar().setValue(0)
