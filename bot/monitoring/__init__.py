"""What an operator watches from outside: liveness, readiness and metrics."""
