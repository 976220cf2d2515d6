"""From SpamAssassin's configuration files to ours."""
