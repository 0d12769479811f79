"""Serves what an operator monitors from outside: liveness, readiness and metrics."""
