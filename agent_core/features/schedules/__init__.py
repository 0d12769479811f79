"""Work that is done later, or again and again. The table is the truth; the application keeps the clock."""
