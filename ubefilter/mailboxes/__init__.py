"""Stored mail: its forms on disk, its folders and labels, and the identity of a message."""
