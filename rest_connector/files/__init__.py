"""Files, journals, saved connections and databases."""
