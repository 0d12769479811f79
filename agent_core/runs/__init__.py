"""The life of a run: asked for, claimed, worked and ended."""
