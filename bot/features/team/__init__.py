"""Commands and routes that say who may do what."""
