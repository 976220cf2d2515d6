"""The milter, the proxy and spamd, and the supervisor and service that they share."""
