"""Shows what was spent, and extends budgets."""
