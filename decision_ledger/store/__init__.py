"""Durable state on SQLite or PostgreSQL: the log, the private store, and a few operational tables."""
