"""Keywords that distinguish a header, a title or a note from a holiday whose date is missing."""

from __future__ import annotations

import re
import unicodedata

from airflow_delayjobs.common.tables import Cell
from airflow_delayjobs.holidays.date_spellings import is_undecided, is_vague_date, resembles_date

# These also match inside a word, as in "HOLDATE" or "Startdatum".
_DATE_STEMS = re.compile(
    r"dat[aeou]|d[aá]tum|dagsetning|fecha|tarih|tarikh|tanggal|tarehe|petsa|päivä|kuupäev|ngày|yyyy|\bdt\b"
    r"|дат[аыиу]|ημερομην|תאריך|تاريخ|تاریخ|तारीख|दिनांक|তারিখ|วันที่|日付|日期|月日|日にち|날짜|일자"
)
_DATE_WORDS = re.compile(
    r"days?|dt|ds|dtstart|when|from|start|starts|begin|day (and|&) month"
    r"|observed|observance|closed|closures?|off"
    r"|(19|20)\d\d|tag|von|beginn|wann|jour|du|début|quand|d[ií]a|desde|inicio|início|giorno|dal|dag|van"
    r"|dzień|den|pvm|gün|день|日"
)
_NAME_WORDS = re.compile(
    r"((public|bank|company|holiday|event) )?(name|holiday)|description|event|occasion|title|subject|summary"
    r"|reason|comments?|notes?|weekday|feiertag|bezeichnung|nom|fête|jour férié|libellé|nombre|festivo"
    r"|feriado|nome|festività|naam|feestdag|namn|navn|nimi|nazwa|název|název svátku|név|название|праздник"
    r"|назва|名称|名前|祝日名?|休日|节日|節日|假日|이름|공휴일"
)
_TITLE_WORDS = re.compile(
    r"holidays|calendar|closures|closed|days off|dates|schedule|list|feiertage|kalender|fériés|calendrier"
    r"|festivos|feriados|calendario|festività|feestdagen|祝日|休日|假日",
    re.IGNORECASE,
)
STAMP = re.compile(
    r"(?:(?:last )?(?:updated|revised|modified)|printed|generated|exported|issued|as of|effective|approved"
    r"|published)(?: on| at| date| from)?:?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"[*†‡¹²³※©]|\(?\d\) |(?:notes?|n\.?b\.?|sources?|contact|version|stand|page|hinweis|quelle"
    r"|(?:prepared|approved|created) by|(?:grand )?total|count|sum|summe|gesamt|合計)(?![^\W\d])",
    re.IGNORECASE,
)


def heading_key(cell: Cell) -> str:
    """Normalize a heading for comparison."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).casefold().replace("_", " ").split())


def is_header(cells: list[Cell], date_cell: Cell) -> bool:
    """Check whether a row with no date is the header. ``date_cell`` is its cell in the date column."""
    text = heading_key(re.sub(r"\(.*\)", "", str(date_cell)) or date_cell)
    words = re.findall(r"\w+", text)
    if is_undecided(date_cell) or is_vague_date(date_cell) or resembles_date(date_cell):
        return False
    if len(words) <= 6 and (_DATE_STEMS.search(text) or _DATE_WORDS.fullmatch(text)):
        return True
    names = [cell for cell in cells if _NAME_WORDS.fullmatch(heading_key(cell))]
    return len(words) <= 2 and len(cells) > 1 and bool(names)


def is_date_heading(cell: Cell) -> bool:
    """Check whether a heading labels the holiday's date, rather than only its first day."""
    text = heading_key(cell)
    return bool(_DATE_STEMS.search(text)) and not re.search(r"start|begin|from|first|début|in[ií]cio", text)


def is_title(text: str) -> bool:
    return bool(_TITLE_WORDS.search(text))


def is_marked_note(text: str) -> bool:
    """Check whether the text begins like a footnote, a total or a signature."""
    return bool(_NOTE.match(text) or STAMP.match(text))
