"""Erases all data of one person."""
