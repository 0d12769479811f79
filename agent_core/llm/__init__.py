"""Language models: what is configured, and how one is called."""
