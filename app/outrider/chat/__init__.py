"""Conversations, chat templates and the store."""
