"""A column of any type as moments in time. A time without a zone is in the zone of its column."""

import datetime
import re
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd

from nidt.data.cells import Distinct
from nidt.data.missing import PRINTED_MISSING
from nidt.data.tables import Cells

EPOCH = np.datetime64("1970-01-01", "D")
DAY = np.timedelta64(1, "D")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
ISO_MONTH = re.compile(r"(19|20)\d\d-(0[1-9]|1[0-2])")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Looser than what can be read, so that a date in another layout is reported and does not pass for a label.
DATE_LIKE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\4\d\d"
    r"|\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4}|[a-z]{3,9}\.? \d\d?, \d{4}"
    r"|(19|20)\d{6}T\d{4}\S*|\d{4}-\d\d-\d\d(Z|[-+]\d\d:\d\d)"
    rf"|([a-z]{{3,9}},? )?(\d\d?\.?[ /]?{_MONTH}[ /]?|{_MONTH} \d\d?,? )\d{{4}}|\d\d{_MONTH}\d\d"
    rf"|\d{{4}}[- /]{_MONTH}[- /]\d\d?)([T ,].*)?",
    re.IGNORECASE,
)

_MOMENTS = "datetime64[us]"
_YEAR_FIRST = re.compile(r"\d{4}[-/].*|(19|20)\d\d(\d{4}(T.*)?)?")  # pandas would also read "now"
_ZONED = re.compile(r"[T ]\d\d[\d:.,]*\s*(Z|[-+]\d\d(?::?\d\d)?)$")
_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?")


def to_days(cells: Cells, what: str, row_numbers: Any = None, zone: str | None = None) -> np.ndarray:
    return (read_moments(cells, what, row_numbers, zone) - EPOCH) / DAY


def read_moments(
    cells: Cells,
    what: str,
    row_numbers: Any = None,
    zone: str | None = None,
    *,
    missing_words: frozenset[str] = PRINTED_MISSING,
    layout: str | None = None,
) -> np.ndarray:
    """Each cell as a `datetime64` in UTC. Text is in ISO form, or else in the `strptime` `layout`."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = pd.Series(cells).dt.start_time
    if cells.dtype.kind == "M":
        return _in_utc(pd.DatetimeIndex(cells), zone)
    if cells.dtype.kind in "biuf" and not pd.isna(cells).all():
        raise ValueError(f"{what} holds numbers where dates are expected.")
    distinct = Distinct(cells, what, missing_words)
    texts = np.array([_text(value) for value in distinct.values], dtype=object)
    moments = np.full(len(texts), "NaT", _MOMENTS)
    if layout:
        has_zone = "%z" in layout.lower()
        stated = pd.to_datetime(texts, format=layout, errors="coerce", utc=has_zone, cache=False)
        moments = _in_utc(stated, zone).copy()
    is_iso = np.isnat(moments) & np.array([bool(_YEAR_FIRST.fullmatch(text)) for text in texts], bool)
    is_zoned = np.array([bool(_ZONED.search(text)) for text in texts], bool)
    # Read together, pandas 2 would give a time without a zone the offset of the one before it.
    for chosen, written_in in ((is_iso & is_zoned, None), (is_iso & ~is_zoned, zone)):
        if chosen.any():
            read = pd.to_datetime(texts[chosen], format="ISO8601", errors="coerce", utc=True, cache=False)
            moments[chosen] = _in_utc(read.tz_localize(None), written_in)
    distinct.refuse(np.isnat(moments), "is not a date such as 2024-12-31", row_numbers)
    return distinct.spread(moments, np.datetime64("NaT", "us"))


def is_date(value: Any) -> bool:
    return isinstance(value, datetime.date | np.datetime64 | pd.Period)


def zone_of(cells: Cells, missing_words: frozenset[str] = PRINTED_MISSING) -> str | None:
    """The zone that all of a column's times are in, as a name or an offset; None for UTC or no one zone."""
    if cells.dtype.kind == "M":
        moments = pd.DatetimeIndex(cells)
        if moments.tz is None:
            return None
        values = (
            [moments.dropna()[0]] if _zone_name(moments.tz) and moments.notna().any() else moments.dropna()
        )
    else:
        values = Distinct(cells, "A column of dates", missing_words).values
    zones = {_zone_of_value(value) for value in values}
    return zones.pop() if len(zones) == 1 and not zones & {"UTC", "+00:00"} else None


def time_zone(zone: str | None) -> datetime.tzinfo:
    if zone is None:
        return datetime.timezone.utc
    if match := _OFFSET.fullmatch(zone):
        offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return datetime.timezone(-offset if match[1] == "-" else offset)
    try:
        return zoneinfo.ZoneInfo(zone)
    except (KeyError, OSError):
        raise ValueError(f"{zone!r} is not a time zone that this machine knows") from None


def wall_clock(moment: np.datetime64, zone: str | None) -> np.datetime64:
    """What clocks in the zone show at a moment in UTC."""
    if zone is None or not np.datetime64("1678") < moment < np.datetime64("2262"):  # pandas's range
        return moment
    return pd.Timestamp(moment, tz="UTC").tz_convert(time_zone(zone)).tz_localize(None).to_datetime64()


def _in_utc(moments: pd.DatetimeIndex, zone: str | None) -> np.ndarray:
    if moments.tz is None and zone is not None:
        # Of an hour that clocks go through twice, the first; of one that they skip, its end.
        first = np.ones(len(moments), bool)
        moments = moments.tz_localize(time_zone(zone), ambiguous=first, nonexistent="shift_forward")
    return (moments if moments.tz is None else moments.tz_convert(None)).to_numpy(_MOMENTS)


def _text(value: Any) -> str:
    if isinstance(value, pd.Period):
        return str(value.start_time)
    return str(value) if isinstance(value, str) or is_date(value) else ""


def _zone_of_value(value: Any) -> str | None:
    if name := _zone_name(getattr(value, "tzinfo", None)):
        return name
    written = _ZONED.search(_text(value))
    offset = written and _OFFSET.fullmatch(written[1].replace("Z", "+00"))
    return f"{offset[1]}{offset[2]}:{offset[3] or '00'}" if offset else None


def _zone_name(zone: datetime.tzinfo | None) -> str | None:
    """zoneinfo, pytz and dateutil each keep the name in a place of their own."""
    if isinstance(zone, datetime.timezone):
        return datetime.time(tzinfo=zone).isoformat().removeprefix("00:00:00")[:6]
    from_file = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)([^']+)'\)", repr(zone))
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or (from_file[1] if from_file else None)
