"""Tables, migrations and reads, on SQLite and PostgreSQL. Only a table's owner writes it."""
