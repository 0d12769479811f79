"""Takes alerts from monitoring systems, and posts them."""
