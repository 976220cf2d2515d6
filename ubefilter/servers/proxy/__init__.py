"""The SMTP and LMTP proxy. It has no queue: it accepts only what the downstream has accepted."""
