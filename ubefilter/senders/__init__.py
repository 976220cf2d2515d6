"""Who sent a message: verification, DNS lists, correspondents, and the standing that follows."""
