"""Tests a connection stage by stage, and finds the settings that read everything."""

from rest_connector.diagnose.report import TestReport
from rest_connector.diagnose.run import diagnose, is_read

__all__ = ["TestReport", "diagnose", "is_read"]
