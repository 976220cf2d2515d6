# Runs at delivery, after the user's own rules, on mail that they have not filed or discarded.
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
  fileinto :create @JUNK_IN_FULL@;
}
