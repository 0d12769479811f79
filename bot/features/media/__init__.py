"""Makes pictures and video."""
