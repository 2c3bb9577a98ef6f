"""The library's SQLite file: its transactions, its schema and its rows."""
