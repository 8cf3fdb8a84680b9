"""The path language of records_path and the other path fields, for JSON and XML."""
