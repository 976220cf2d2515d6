"""The site's memory: the mail that was read, how each message got its label, and corrections."""
