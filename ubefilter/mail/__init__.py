"""Mailboxes to bytes, and bytes to a message."""
