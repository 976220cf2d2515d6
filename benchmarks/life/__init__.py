"""A site's whole life: its first day, users who correct some mistakes, and a Junk that expires."""
