"""Takes in messages and clicks from every platform."""
