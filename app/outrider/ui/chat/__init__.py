"""The Chat page and the list of chats."""
