"""SpamAssassin's protocol, for spamc and Exim, and the old rspamd protocol that Exim speaks."""
