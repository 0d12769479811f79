"""Receives alerts from monitoring systems, runs the task that posts them, and lists them."""
