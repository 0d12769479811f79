"""The way out: the sender, which empties the outbox, and live progress, which is disposable."""
