"""Keeps an API in step with a table: takes in the rows, plans the changes, and sends them."""
