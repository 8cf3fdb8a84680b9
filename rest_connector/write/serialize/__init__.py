"""Table -> records -> body. Each row is encoded once; a batch only joins its records. No I/O."""

from rest_connector.write.serialize.blocks import (
    Block,
    Cells,
    MappingBlock,
    RowSource,
    drawn_before,
    source_of,
)
from rest_connector.write.serialize.encoder import Encoder, Record
from rest_connector.write.serialize.values import Unsendable, Upload, text_of

__all__ = [
    "Block",
    "Cells",
    "Encoder",
    "MappingBlock",
    "Record",
    "RowSource",
    "Unsendable",
    "Upload",
    "drawn_before",
    "source_of",
    "text_of",
]
