"""Our shadow verdicts beside the old filter's, judged by what the users did with the mail."""
