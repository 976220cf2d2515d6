# The trials that scripts/try-package runs on a host of several domains, in the manual's order.
# Sourcing this runs nothing.

users="anna@alpha.example bob@alpha.example anna@beta.example dora@beta.example"
client=198.51.100.7

# says PATTERN COMMAND...: it succeeds, and prints that.
says() {
    pattern=$1
    shift
    said=$("$@" 2>&1) && succeeded=true || succeeded=false
    echo "$said"
    $succeeded && echo "$said" | grep -q -- "$pattern"
}

maildir() {
    echo "/var/vmail/${1#*@}/${1%@*}/Maildir"
}

# holds USER FOLDER PATTERN
holds() {
    grep -rqs "$3" "$(maildir "$1")/$2/new" "$(maildir "$1")/$2/cur"
}

# send_to RECIPIENT NAME NUMBER: /mail/NAME.eml, with the Message-ID <NUMBER@trial>.
send_to() {
    sed "s/^Message-ID:.*/Message-ID: <$3@trial>/" "/mail/$2.eml" >/mail/next.eml
    curl -fsS --crlf --interface $client smtp://127.0.0.1/client.example \
        --mail-from sender@offers.example --mail-rcpt "$1" --upload-file /mail/next.eml
}

# id_of USER: of their newest message.
id_of() {
    ubefilter history --to "$1" | head -n 1 | cut -d ' ' -f 1
}

# browse PATH CURL-ARGUMENT...
browse() {
    path=$1
    shift
    curl -fsSL --cookie /tmp/cookies --cookie-jar /tmp/cookies "$@" "http://127.0.0.1:11380$path"
}

# submit PAGE PATH CURL-ARGUMENT...: a form of that page.
submit() {
    token=$(browse "$1" | sed -n 's/.*name="csrf" value="\([^"]*\).*/\1/p' | head -n 1)
    shift
    browse "$@" --data "csrf=$token"
}

is_healthy() {
    says '^ok *dovecot' ubefilter doctor && ! echo "$said" | grep -q '^warning *dovecot' &&
        [ -z "$(systemctl --failed --no-legend 'ubefilter-*')" ]
}

# Postfix and Dovecot with virtual users and a submission port, as they are before ubefilter comes.
set_up_host() {
    ip address add $client dev lo
    systemd-run --quiet --unit=dns dnsmasq --keep-in-foreground --no-resolv --local=/#/ \
        --txt-record="offers.example,v=spf1 ip4:$client -all"
    useradd --home-dir /var/vmail --create-home vmail
    printf '%s:{PLAIN}test::::::\n' $users >/etc/dovecot/users
    printf '%s ok\n' $users >/etc/postfix/mailboxes
    printf '%s\n' "sales@alpha.example anna@alpha.example" "postmaster bob@alpha.example" \
        >/etc/postfix/virtual
    postconf -e myhostname=mx.example.org myorigin=mx.example.org mydestination=mx.example.org \
        inet_interfaces=loopback-only inet_protocols=ipv4 default_transport=discard \
        virtual_mailbox_domains=alpha.example,beta.example \
        virtual_mailbox_maps=texthash:/etc/postfix/mailboxes \
        virtual_alias_maps=texthash:/etc/postfix/virtual \
        virtual_transport=lmtp:unix:private/lmtp-of-dovecot \
        smtpd_peername_lookup=no smtpd_sasl_type=dovecot smtpd_sasl_path=private/auth
    postconf -M submission/inet="submission inet n - y - - smtpd -o smtpd_sasl_auth_enable=yes"
    case $(dovecot --version) in
    2.3.*)
        printf '%s\n' "mail_location = maildir:~/Maildir" "mail_home = /var/vmail/%d/%n"
        printf '%s {\ndriver = passwd-file\nargs = /etc/dovecot/users\n}\n' passdb userdb
        ;;
    *)
        printf '%s\n' "mail_driver = maildir" "mail_path = ~/Maildir" "mail_inbox_path = ~/Maildir" \
            "mail_home = /var/vmail/%{user | domain}/%{user | username}"
        printf '%s passwd-file {\npasswd_file_path = /etc/dovecot/users\n}\n' passdb userdb
        ;;
    esac >>/etc/dovecot/dovecot.conf
    printf 'mail_%s = vmail\n' uid gid >>/etc/dovecot/dovecot.conf
    printf 'service %s {\nunix_listener /var/spool/postfix/private/%s {\nuser = postfix\n}\n}\n' \
        lmtp lmtp-of-dovecot auth auth >>/etc/dovecot/dovecot.conf
    sed -i '/auth_username_format/d; /^!include auth-system/d' /etc/dovecot/conf.d/*.conf
    systemctl restart postfix dovecot

    last_digits=0
    for user in $users; do
        folder=$(maildir "$user")
        for each in cur new tmp; do mkdir -p "$folder/$each" "$folder/.Junk/$each"; done
        cp /mail/ham/*[$last_digits-$((last_digits + 1))].ham* "$folder/cur"
        cp /mail/spam/*[$last_digits-$((last_digits + 1))].spam* "$folder/.Junk/cur"
        last_digits=$((last_digits + 2))
    done
    chown -R vmail: /var/vmail
}

# The numbered steps of docs/deployment.md.
connect_and_train() {
    tail -n 1 /source/deploy/postfix/main.cf >>/etc/postfix/main.cf
    postfix reload 2>/dev/null
    include_in_dovecot
    sed -i 's|^\[training\]|&\nham = ["/var/vmail/*/*/Maildir"]\njobs = 1|
            s|^#spam = .*|spam = ["/var/vmail/*/*/Maildir/.Junk"]|' /etc/ubefilter/ubefilter.toml
    send_to sales@alpha.example spam 1
    expect "mail for an alias is delivered" within 30 grep -rqs "<1@trial" /var/vmail
    expect "the full retraining runs" systemctl start ubefilter-retrain
    expect "the milter takes up the new model" within 60 \
        sh -c "journalctl -u ubefilter-milter | grep -q model=$(active_model)"
}

try_history() {
    send_to sales@alpha.example spam 2
    expect "spam is filed into Junk" within 30 holds anna@alpha.example .Junk "<2@trial"
    expect "the milter has verified its sender" \
        says "<2@trial> standing=\(stranger\|known_spam\)" journalctl -u ubefilter-milter
    expect "the history finds it under the alias's mailbox" within 30 \
        says "tag .* sales@alpha.example" ubefilter history --to anna@alpha.example
    expect "and says why" says "^reason: *content" ubefilter history show "$(id_of anna@alpha.example)"
}

try_console() {
    expect "the console starts" systemctl enable --now ubefilter-console
    within 30 browse /sign-in >/dev/null 2>&1
    link=$(ubefilter sign-in --domain beta.example)
    expect "a link signs a domain's admin in" says Overview browse "/sign-in${link##*/sign-in}"
    expect "who may open the history" browse /history --output /tmp/page
    expect "and finds no other domain there" not grep alpha.example /tmp/page
    rm /tmp/cookies
    expect "a user signs in with her mailbox password" says Overview \
        submit /sign-in /sign-in --data login=anna@alpha.example --data password=test
    expect "she turns her digest on" says "digest is on" submit /digest /digest --data digest=on
    send_to anna@alpha.example spam 3
    within 30 holds anna@alpha.example .Junk "<3@trial"
    sleep 1
    page=/history/$(id_of anna@alpha.example)
    expect "the digest's timer runs" systemctl is-active ubefilter-digest.timer
    expect "its service runs" systemctl start ubefilter-digest
    expect "the digest reaches her inbox" within 30 holds anna@alpha.example . "^Subject: Your digest"
    expect "she rescues a message" submit "$page" "$page/not-spam"
    expect "it is back in her inbox" holds anna@alpha.example . "<3@trial"
    expect "her correction is learnt" within 300 is_idle
}

try_pull_back_across_domains() {
    for user in bob@alpha.example dora@beta.example; do
        send_to $user phish 4
        expect "a phish reaches $user" within 30 holds $user . "<4@trial"
    done
    sleep 1
    expect "the admin pulls it back" ubefilter pull-back "$(id_of bob@alpha.example)"
    expect "in the other domain too" holds dora@beta.example .Junk "<4@trial"
}

submit_spam() {
    number=$((${number:-0} + 1))
    curl -fsS --crlf --interface $client --user dora@beta.example:test smtp://127.0.0.1:587/pc \
        --mail-from dora@beta.example $(seq -f "--mail-rcpt $number.%g@far.example" 5) \
        --upload-file /mail/spam.eml
}

try_outbound() {
    number=0
    while [ $number -le 10 ] && submit_spam 2>/dev/null; do :; done
    expect "a hijacked login is stopped" says "dora@beta.example.*stopped" ubefilter outbound list
    expect "the postmaster is told" within 30 holds bob@alpha.example . "outbound release dora@"
    expect "the admin releases it" ubefilter outbound release dora@beta.example
    expect "it can send again" submit_spam
}

try_rspamd() {
    expect "the daemon for rspamd's clients starts" systemctl start ubefilter-rspamd
    expect "its client is told of spam" says '"action": *"add header"' \
        curl -fsS --data-binary @/mail/spam.eml http://127.0.0.1:11333/checkv2
    systemctl stop ubefilter-rspamd
}

# The commands of docs/maintenance.md.
try_backup() {
    within 300 is_idle
    expect "a backup is made while mail is filtered" ubefilter backup /root/ubefilter.tar
    systemctl stop 'ubefilter-*' 2>/dev/null
    mv $state $state.old
    tar -C / -xf /root/ubefilter.tar
    expect "the units start on the restored data" \
        systemctl start $(systemctl list-unit-files --no-legend --state=enabled 'ubefilter-*' | cut -d ' ' -f 1)
    expect "the corrections are there" says "ham .*anna@alpha.example" ubefilter corrections list
    expect "so is the history" says sales@alpha.example ubefilter history --to anna@alpha.example
    expect "and doctor is content" is_healthy
}

try_erasing() {
    rm -r /var/vmail/beta.example
    expect "a customer is erased" ubefilter corrections erase --user beta.example
    expect "retraining goes on" systemctl start ubefilter-retrain-quick
    expect "no file names the customer" not grep -rl beta.example $state
    expect "the others' data stays" says "ham .*anna@alpha.example" ubefilter corrections list
}

try_host() {
    set_up_host
    expect "the package installs" says "these steps are yours" apt-get install -y /package/*.deb
    connect_and_train
    expect "doctor is content" is_healthy
    for part in history console pull_back_across_domains outbound rspamd backup erasing; do
        try_$part
    done
}

try_upgrade() {
    set_up_host
    expect "release 0.2.0 installs" apt-get install -y /package/released/*.deb
    echo 'families = ["ngram"]' >/etc/ubefilter/recipe.toml
    sed -i 's|^\[training\]|&\nrecipe = "recipe.toml"|' /etc/ubefilter/ubefilter.toml
    connect_and_train
    ubefilter learn --user bob@alpha.example --spam /mail/ham.eml >/dev/null
    within 300 is_idle
    model=$(active_model)

    expect "the upgrade says what to do" says CHANGELOG.md apt-get install -y /package/*.deb
    expect "doctor is content" is_healthy
    send_to dora@beta.example spam 0
    expect "the old model filters" within 30 holds dora@beta.example .Junk "model=$model"
    expect "the old correction is kept" says "spam .*bob@alpha.example" ubefilter corrections list
    expect "the full retraining runs" systemctl start ubefilter-retrain
    expect "its model is promoted" test "$(active_model)" != "$model"
    for part in history console outbound; do
        try_$part
    done
}
