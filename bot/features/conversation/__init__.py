"""Commands about the conversation and its runs."""
