"""The database: its engine, transactions, migrations and the tables that all packages share."""
