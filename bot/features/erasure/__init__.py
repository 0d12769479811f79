"""The /erase command."""
