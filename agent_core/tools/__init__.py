"""The tools that every bot has, and the bases of the others."""
