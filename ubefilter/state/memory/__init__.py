"""Messages whose label the site's users have corrected."""
