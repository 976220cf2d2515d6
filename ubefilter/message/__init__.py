"""One message: its MIME parts, header fields and HTML."""
