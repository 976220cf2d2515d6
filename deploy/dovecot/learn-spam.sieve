# Runs when a user moves or copies a message into Junk.
require ["copy", "imapsieve", "vnd.dovecot.pipe"];

pipe :copy :try "ubefilter-learn" ["spam"];
