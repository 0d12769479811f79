"""People, rooms, tokens, and the role that a person has in a room."""
