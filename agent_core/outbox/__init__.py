"""Everything that is to be said in a chat, with its buttons and cards."""
