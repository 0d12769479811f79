"""Long-term memory: stores facts, recalls them for a turn, and learns new ones from conversations."""
