"""Tests a connection stage by stage, and finds the settings that read everything."""

from rest_connector.diagnose.report import (
    TestReport,
    check_lines,
    masked_preview,
    plain_preview,
    preview_lines,
    verdict,
)
from rest_connector.diagnose.run import diagnose, is_read

__all__ = [
    "TestReport", "check_lines", "diagnose", "is_read", "masked_preview", "plain_preview",
    "preview_lines", "verdict",
]  # fmt: skip
