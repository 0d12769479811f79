"""Who may do what, and who must agree to it first."""
