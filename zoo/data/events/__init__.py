"""Logs of who met which item when, and the tables that describe those users and items."""
