"""Conversations, their attachments and the store."""
