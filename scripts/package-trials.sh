# The trials that scripts/try-package runs inside a container, on a server whose users are system
# accounts, and what they share with package-host-trials.sh. Sourcing this runs nothing.

state=/var/lib/ubefilter

fail() {
    echo "error: $*" >&2
    exit 1
}

# expect PROMISE COMMAND...
expect() {
    promise=$1
    shift
    "$@" >/tmp/said 2>&1 || { cat /tmp/said && fail "not so: $promise"; }
    echo "ok: $promise"
}

# within SECONDS COMMAND...
within() {
    end=$(($(date +%s) + $1))
    shift
    until "$@"; do
        [ "$(date +%s)" -lt "$end" ] || return 1
        sleep 0.2
    done
}

not() {
    ! "$@"
}

milliseconds() {
    echo $(($(date +%s%N) / 1000000))
}

imap() {
    curl -fsS --user alice:test "imap://127.0.0.1/$1" --request "$2" >/dev/null
}

# is_filed FOLDER PATTERN
is_filed() {
    grep -rqs "$2" "/home/alice/Maildir/$1/new" "/home/alice/Maildir/$1/cur"
}

send() {
    curl -fsS --crlf smtp://127.0.0.1/client.example --mail-from sender@elsewhere.example \
        --mail-rcpt alice@example.org --upload-file "/mail/$1.eml"
}

# fill FOLDER NAME: with the messages /mail/NAME/*.
fill() {
    set -- "/home/alice/Maildir/$1" "$2"
    mkdir -p "$1/cur" "$1/new" "$1/tmp"
    cp "/mail/$2"/* "$1/cur"
    chown -R alice: /home/alice
    chmod -R go= /home/alice
}

include_in_dovecot() {
    echo "!include_try /opt/ubefilter/dovecot/ubefilter.conf" >>/etc/dovecot/dovecot.conf
    doveadm reload
}

set_up_mail_servers() {
    useradd --create-home alice
    echo alice:test | chpasswd
    postconf -e mydestination=example.org inet_interfaces=loopback-only inet_protocols=ipv4 \
        smtpd_peername_lookup=no mailbox_transport=lmtp:unix:private/dovecot-lmtp \
        "$(tail -n 1 /source/deploy/postfix/main.cf)"
    case $(dovecot --version) in
    2.3.*) printf '%s\n' "mail_location = maildir:~/Maildir" "auth_username_format = %Ln" ;;
    *) printf '%s\n' "mail_driver = maildir" "mail_path = ~/Maildir" "mail_inbox_path = ~/Maildir" ;;
    esac >>/etc/dovecot/dovecot.conf
    printf '%s\n' "service lmtp {" "unix_listener /var/spool/postfix/private/dovecot-lmtp {" \
        "user = postfix" "}" "}" >>/etc/dovecot/dovecot.conf
    # Dovecot 2.4 rejects the settings of release 0.1.0.
    [ -d /opt/ubefilter/venv ] && dovecot --version | grep -q '^2\.4' || include_in_dovecot
    fill . ham
    fill .Junk spam
    sed -i 's|^\[training\]|&\nham = ["/home/*/Maildir"]\nspam = ["/home/*/Maildir/.Junk"]\njobs = 1|' \
        /etc/ubefilter/ubefilter.toml
    # There is no DNS here.
    sed -i 's/^verify = true/#&/' /etc/ubefilter/ubefilter.toml
    systemctl restart ubefilter-milter postfix dovecot
    within 30 imap INBOX NOOP 2>/dev/null
}

active_model() {
    basename "$(readlink $state/active.model)" .model
}

# as_daemon UNIT COMMAND...: with that daemon's user and view of the files.
as_daemon() {
    pid=$(systemctl show --value -p MainPID "$1")
    shift
    nsenter --target "$pid" --mount setpriv --reuid=ubefilter --regid=ubefilter --clear-groups "$@"
}

is_idle() {
    [ -z "$(ls $state/incoming)" ] &&
        [ "$(systemctl is-active ubefilter-retrain-quick.service)" != activating ]
}

# A new message of the campaign goes to Junk.
is_caught() {
    number=$((${number:-1} + 1))
    sed "s/NUMBER/$number/" /mail/campaign.eml >/mail/next.eml
    send next
    within 30 grep -rqs "<$number@symposia" /home/alice/Maildir
    is_filed .Junk "<$number@symposia" || { sleep 1 && false; }
}

try_corrections() {
    sed s/NUMBER/1/ /mail/campaign.eml >/mail/next.eml
    send next
    expect "a new kind of spam reaches the inbox" within 30 is_filed . "<1@symposia"
    imap INBOX "UID MOVE * Junk"
    moved=$(milliseconds)
    expect "after a move to Junk, the next copy is caught" within 300 is_caught
    echo "measured: that took $(($(milliseconds) - moved)) ms"
    expect "it came through the socket" systemctl is-active ubefilter-learn.service
    expect "the store knows who corrected" \
        sh -c "ubefilter corrections list --user alice | grep -q symposia"
    expect "the quick runs come to rest" within 300 is_idle
}

try_pull_back() {
    send_copy() {
        sed "s/NUMBER/$1/; s/symposia/$2/" /mail/phish.eml >/mail/next.eml
        send next
        within 30 is_filed . "<$1@$2"
    }
    expect "a campaign reaches the inbox" send_copy 1 first
    expect "and so does its next copy" send_copy 2 second
    ubefilter learn --spam "$(grep -rl "<1@first" /home/alice/Maildir/new /home/alice/Maildir/cur)"
    expect "once the admin calls it spam, its unread copies follow" \
        within 300 is_filed .Junk "<2@second"
    expect "they went through the helper" systemctl is-active ubefilter-mover.service
    expect "the milter cannot reach the helper" \
        not as_daemon ubefilter-milter test -w /run/ubefilter-mover/socket
    expect "the quick runs come to rest" within 300 is_idle
    id=$(grep -rh '^X-Ubefilter-Id' $(grep -rlI "<2@second" /home/alice/Maildir/.Junk) | cut -d ' ' -f 2)
    expect "the move is undone" ubefilter pull-back "$id" --undo
    expect "the copy is back" is_filed . "<2@second"
    expect "the pull-back unit has not failed" not systemctl is-failed ubefilter-pull-back.service
}

# measure_move FROM TO. The client waits for all that Dovecot and its children do.
measure_move() {
    fill ".$1" bulk
    imap "$1" NOOP
    set -- "$1" "$2" "$(milliseconds)" "$(systemctl show --value -p CPUUsageNSec dovecot)"
    imap "$1" "MOVE 1:* $2"
    echo "measured: moving 500 messages to $2 took $(($(milliseconds) - $3)) ms, and" \
        "$((($(systemctl show --value -p CPUUsageNSec dovecot) - $4) / 1000000)) ms of Dovecot's CPU"
}

try_large_move() {
    imap "" "CREATE Done"
    measure_move First Done
    measure_move Second Junk
    expect "no correction is left waiting" within 300 is_idle
    expect "all of them are in the store" \
        test "$(ubefilter corrections list --user alice --json | grep -o '"spam"' | wc -l)" -ge 500
}

try_failing_quick_run() {
    cp /etc/ubefilter/ubefilter.toml /tmp/sound.toml
    echo "not TOML" >/etc/ubefilter/ubefilter.toml
    imap Junk "UID MOVE * INBOX"
    expect "a failed quick run pauses before it tries again" within 60 \
        sh -c "systemctl status ubefilter-retrain-quick.service | grep -q '[0-9] sleep 30'"
    cp /tmp/sound.toml /etc/ubefilter/ubefilter.toml
    expect "its correction is taken in once the fault is fixed" within 200 \
        sh -c "[ -z \"\$(ls $state/incoming)\" ]"
}

try_daemons() {
    printf '%s\n' '[proxy]' 'listen = "inet:127.0.0.1:26"' 'forward = "smtp://127.0.0.1:25"' \
        >/etc/ubefilter/proxy.toml
    mkdir -p /run/systemd/system/ubefilter-proxy.service.d
    printf '[Service]\nEnvironment=UBEFILTER_CONFIG=/etc/ubefilter/proxy.toml\n' \
        >/run/systemd/system/ubefilter-proxy.service.d/trial.conf
    systemctl daemon-reload
    expect "spamd and the proxy start" systemctl start ubefilter-spamd ubefilter-proxy
    expect "spamc is told of spam" sh -c "spamc -x -d 127.0.0.1 </mail/spam.eml | grep '^X-Spam-Flag: YES'"
    expect "the proxy takes mail" curl -fsS --crlf smtp://127.0.0.1:26/client.example \
        --mail-from a@elsewhere.example --mail-rcpt alice@example.org --upload-file /mail/ham.eml
    for unit in ubefilter-milter ubefilter-proxy ubefilter-spamd; do
        expect "$unit reads the model and the tables" \
            as_daemon $unit cat $state/active.model $state/personal.table
        expect "$unit cannot read the store" not as_daemon $unit cat $state/corrections.sqlite
        expect "$unit cannot write the state" not as_daemon $unit touch $state/file
    done
    systemctl stop ubefilter-spamd ubefilter-proxy
}

try_new_site() {
    expect "there is no compiler" not sh -c "command -v cc || command -v gcc"
    expect "the package installs" apt-get install -y /package/*.deb
    expect "every module finds its libraries" /usr/lib/ubefilter/bin/python -c "
import importlib, pkgutil, ubefilter
for each in pkgutil.walk_packages(ubefilter.__path__, 'ubefilter.'):
    if not each.name.endswith(('__main__', 'cluster')):
        importlib.import_module(each.name)
import PIL.Image, psycopg, pypdfium2, zxingcpp"
    for unit in milter.service retrain.timer retrain-quick.timer retrain-quick.path learn.socket \
        mover.socket; do
        expect "ubefilter-$unit runs" systemctl is-active ubefilter-$unit
    done
    set_up_mail_servers
    expect "the full retraining runs" systemctl start ubefilter-retrain
    model=$(active_model)
    expect "the milter takes up the new model" within 60 \
        sh -c "journalctl -u ubefilter-milter | grep -q model=$model"
    send spam
    expect "spam is filed into Junk" within 30 is_filed .Junk "X-Spam-Flag: YES"
    try_corrections
    try_pull_back
    try_daemons
    expect "doctor finds no failure" ubefilter doctor
    expect "doctor proves that Dovecot files and learns" sh -c "ubefilter doctor | grep '^ok *dovecot'"
    try_large_move
    expect "Dovecot has logged no error" not sh -c "journalctl -u dovecot | grep Error:"
    try_failing_quick_run

    expect "the package is removed" apt-get remove -y ubefilter
    expect "no process is left" not sh -c "grep -s '^Uid:.$(id -u ubefilter)\b' /proc/*/status"
    expect "the data stays" test -s $state/corrections.sqlite -a -s $state/active.model
    expect "the package is purged" apt-get purge -y ubefilter
    expect "no file is left" not sh -c "find /etc /opt /usr /var -name '*ubefilter*' |
        grep -v '^/var/lib/systemd/timers/'"
}

try_upgrade_from_source() {
    set_up_mail_servers
    echo 'families = ["ngram"]' >/etc/ubefilter/recipe.toml
    sed -i 's|^\[training\]|&\nrecipe = "recipe.toml"|' /etc/ubefilter/ubefilter.toml
    systemctl disable --quiet --now ubefilter-retrain.timer
    ubefilter learn --spam /mail/spam.eml >/dev/null
    expect "release 0.1.0 trains" systemctl start ubefilter-retrain
    model=$(active_model)
    cp /etc/ubefilter/ubefilter.toml /tmp/before.toml
    tar -C / -cf /tmp/backup.tar var/lib/ubefilter etc/ubefilter

    expect "the package installs over it" apt-get install -y /package/*.deb
    grep -q ubefilter /etc/dovecot/dovecot.conf || include_in_dovecot
    expect "its program is gone" test ! -e /opt/ubefilter/venv
    expect "the milter is the package's" sh -c "systemctl is-enabled ubefilter-milter &&
        grep -a /usr/lib/ubefilter /proc/$(systemctl show --value -p MainPID ubefilter-milter)/cmdline"
    expect "a timer that was off stays off" not systemctl is-enabled ubefilter-retrain.timer
    expect "a unit that is new runs" systemctl is-active ubefilter-mover.socket
    expect "the configuration is kept" cmp /tmp/before.toml /etc/ubefilter/ubefilter.toml
    send ham
    expect "the old model filters" within 30 is_filed . "model=$model"
    expect "the old correction is kept" \
        sh -c "ubefilter learn --spam /mail/spam.eml | grep '1 already known'"
    try_corrections
    expect "the package upgrades itself" dpkg -i /package/*.deb
    expect "the path unit still runs" systemctl is-active ubefilter-retrain-quick.path

    expect "the package is removed" apt-get remove -y ubefilter
    rm -r $state
    tar -C / -xf /tmp/backup.tar
    expect "release 0.1.0 installs again" \
        env PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels /released/deploy/install
    expect "it has its model and its correction" sh -c "systemctl is-active ubefilter-milter &&
        ubefilter models list | grep $model &&
        ubefilter learn --spam /mail/spam.eml | grep '1 already known'"
}
