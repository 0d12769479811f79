"""Every table and every statement. Functions here take a `Transaction`, which `Database.run` provides."""
