"""Spark labels timestamps with Java's name for the session's zone, which Arrow may not know."""

import re
import zoneinfo

import pyarrow as pa

_OFFSET = re.compile(r"(?:GMT|UTC|UT)?([-+])(\d\d?)(?::?(\d\d?))?(?::?00)?")
# Java's ZoneId.SHORT_IDS, less those that the time zone database has too.
_SHORT_IDS = {
    "ACT": "Australia/Darwin",
    "AET": "Australia/Sydney",
    "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo",
    "AST": "America/Anchorage",
    "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare",
    "CNT": "America/St_Johns",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris",
    "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "MIT": "Pacific/Apia",
    "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal",
    "VST": "Asia/Ho_Chi_Minh",
}


def with_known_zones(table: pa.Table) -> pa.Table:
    """Only the labels change. Each timestamp stays the same instant."""
    for position, field in enumerate(table.schema):
        if (known := _relabel(field)) != field:
            chunks = [chunk.view(known.type) for chunk in table.column(position).chunks]
            table = table.set_column(position, known, pa.chunked_array(chunks, known.type))
    return table


def _relabel(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_timestamp(kind) and kind.tz:
        return field.with_type(pa.timestamp(kind.unit, _known_zone(kind.tz)))
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_relabel, kind)))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(_relabel(kind.key_field), _relabel(kind.item_field)))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_relabel(kind.value_field)))
    return field


def _known_zone(name: str) -> str:
    """UTC where Arrow has no such zone, as for an offset with seconds."""
    if found := _OFFSET.fullmatch(name):
        return f"{found[1]}{int(found[2]):02}:{int(found[3] or 0):02}"
    try:
        return zoneinfo.ZoneInfo(_SHORT_IDS.get(name, name)).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        return "UTC"
