"""The names of the columns that a sync adds to those of the records."""

DELETED_AT = "_deleted_at"
LOADED_AT = "_loaded_at"


def parent_key_column(name: str) -> str:
    """Where a child table has this column of its parent's key."""
    return f"_parent_{name}"
