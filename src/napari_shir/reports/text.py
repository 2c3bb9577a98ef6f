"""Reading users' text files and PDFs, in the forms that their programs save."""

import logging
from pathlib import Path

import charset_normalizer

from napari_shir.errors import TableError

MAX_REPORT_BYTES = 20_000_000
MAX_REPORT_CHARACTERS = 500_000
MAX_PDF_PAGES = 200
_STAMP_CHARACTERS = 100
# Short files fit many code pages equally well, so the guess is kept to the usual ones.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]


def decode_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16 or Windows' Western encoding, whichever fits."""
    fits = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1)
    # Valid UTF-8 is no accident, however odd its few foreign letters look to the guesser.
    best = next((f for f in fits if f.encoding == "utf_8" and f.multi_byte_usage), fits.best())
    if best is None or "\0" in str(best):
        raise TableError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(best)


def read_report(path: Path) -> str:
    """Read a report from a text file or a PDF, or raise a `TableError` that says why not."""
    if not path.is_file():
        raise TableError(f"the report {path} does not exist.")
    if path.stat().st_size > MAX_REPORT_BYTES:
        raise TableError(f"the report {path} is over {MAX_REPORT_BYTES // 10**6} MB.")
    text = _pdf_text(path) if path.suffix.lower() == ".pdf" else decode_text(path)
    return checked_report(text, f"the report {path}")


def checked_report(text: str, name: str = "The text") -> str:
    """Tidy a report's line ends and outer spaces, and refuse one that is too long."""
    if len(text) > MAX_REPORT_CHARACTERS:
        raise TableError(f"{name} is over {MAX_REPORT_CHARACTERS:,} characters. Give one report.")
    return text.replace("\r\n", "\n").strip()


def _pdf_text(path: Path) -> str:
    import pypdf  # slow to import

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it remarks on every flaw that it mends
    try:
        pages = pypdf.PdfReader(path).pages
        texts = [page.extract_text() for page in pages] if len(pages) <= MAX_PDF_PAGES else None
    except pypdf.errors.FileNotDecryptedError:
        raise TableError(f"the report {path} has a password. Save it without one.") from None
    except Exception as error:  # a damaged file can fail anywhere in the parser
        raise TableError(f"the report {path} cannot be read as a PDF ({error}).") from error
    if texts is None:
        raise TableError(f"the report {path} has over {MAX_PDF_PAGES} pages. Give one report.")
    # A stamp or a cover sheet must not pass for the text of pages that are only pictures.
    scanned = [
        number
        for number, (page, text) in enumerate(zip(pages, texts, strict=True), 1)
        if len(text.strip()) < _STAMP_CHARACTERS and len(page.images)
    ]
    if 2 * len(scanned) > len(pages) or not "".join(texts).strip():
        raise TableError(
            f"the report {path} is a scanned PDF, with no text layer. Run text recognition (OCR) "
            "on it first."
        )
    return "\n\n".join(texts).encode(errors="replace").decode()
