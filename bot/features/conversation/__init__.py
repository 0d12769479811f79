"""The basic chat commands, which control the conversation and its runs."""
