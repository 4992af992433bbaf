"""Brings a version of an older format up to the current one, in memory. Nothing else knows old formats."""

from typing import Any

from densor.schemas.frozen import Document
from densor.tables import migration as table

FORMAT = 2


def migrated_document(document: Document, format: int) -> Document:
    """The table and the card, which can be read without torch."""
    return document | {"table": table.from_format_1(document["table"])} if format == 1 else document


def migrated_model(
    document: Document, tensors: dict[str, Any], format: int
) -> tuple[Document, dict[str, Any]]:
    """`document` has been through `migrated_document`."""
    from densor.anomaly import migration as detector

    return detector.from_format_1(document, tensors) if format == 1 else (document, tensors)
