"""Pipelines: many tables from one file. They are checked and ordered here, and loaded by `sync`."""

from rest_connector.pipeline.run import Pipeline, RunResult

__all__ = ["Pipeline", "RunResult"]
