"""Errors that a user can put right. Each names the file or row, the cause and the next step."""


class ShirError(Exception):
    """An error that the CLI, the server and the dock show as a message, without a traceback."""


class SlideError(ShirError):
    """A slide cannot be opened, read or encoded."""


class TableError(ShirError):
    """A case table or a folder of slides cannot be imported."""


class LibraryError(ShirError):
    """A library cannot be opened, or does not hold what was asked for."""


class ModelError(ShirError):
    """A network cannot be loaded or trained."""


class ServerError(ShirError):
    """The model server cannot be started or reached."""


class UnknownScaleError(SlideError):
    """A slide states no believable µm/px, so the user must be asked."""


BY_NAME = {
    kind.__name__: kind for kind in (SlideError, TableError, LibraryError, ModelError, ServerError)
}
