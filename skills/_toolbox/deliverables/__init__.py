"""Code that the built-in skills share. It is on the path of the sandbox's Python."""
