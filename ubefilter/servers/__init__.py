"""The milter, the proxy, and the supervisor that both share."""
