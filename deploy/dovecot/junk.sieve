# Runs at delivery, before the user's own rules, so spam gets no vacation reply and no forwarding.
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
  fileinto :create "Junk";
  stop;
}
