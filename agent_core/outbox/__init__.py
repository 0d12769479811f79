"""The outbox: messages that wait to be sent to a chat, with their buttons and cards."""
