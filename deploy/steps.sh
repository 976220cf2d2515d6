# What deploy/install, deploy/uninstall and the Debian package's scripts do alike. Sourcing it runs
# nothing. The caller sets $share, the folder that holds deploy/ and systemd/, and $docs.

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
home=/opt/ubefilter
config=/etc/ubefilter/ubefilter.toml
local_lib=/usr/local/lib

fail() {
    echo "error: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

has_postfix() {
    [ -d /var/spool/postfix ] && getent group postfix >/dev/null
}

systemd_runs() {
    [ -d /run/systemd/system ]
}

is_installed_from_source() {
    [ -e "$local_lib/systemd/system/ubefilter-milter.service" ]
}

is_installed_as_package() {
    [ -e /usr/lib/systemd/system/ubefilter-milter.service ]
}

# Needs the files of systemd/ in place.
make_account_and_folders() {
    systemd-sysusers ubefilter.conf
    systemd-tmpfiles --create ubefilter.conf
    if has_postfix; then
        install -D -m 644 "$share/systemd/ubefilter-postfix.tmpfiles" \
            "$local_lib/tmpfiles.d/ubefilter-postfix.conf"
        systemd-tmpfiles --create ubefilter-postfix.conf
    fi
}

make_configuration() {
    [ ! -e "$config" ] || return 0
    install -D -m 644 "$share/deploy/ubefilter.toml" "$config"
    if has_postfix; then
        sed -i 's|^#\(listen = "unix:/var/spool/postfix/\)|\1|' "$config"
    fi
}

# Leaves what the admin must do in $dovecot_steps. A fault here must not stop the installation.
make_dovecot_files() {
    dovecot_steps=
    has dovecot || return 0
    dovecot_steps=$(ubefilter dovecot) ||
        dovecot_steps="Fix the error above, then run \`ubefilter dovecot\`."
    rm -f "$home"/dovecot/learn-spam.* "$home"/dovecot/learn-ham.*
    if grep -Rqs "^[^#]*$home/dovecot/" /etc/dovecot && may reload dovecot; then
        doveadm reload 2>/dev/null || true
    fi
}

# may ACTION UNIT: Debian's way for an admin or an image builder to forbid it.
may() {
    [ -x /usr/sbin/policy-rc.d ] || return 0
    /usr/sbin/policy-rc.d "$2" "$1" >&2 || [ $? = 104 ] ||
        { echo "policy-rc.d forbids the $1 of $2." >&2 && false; }
}

# control ACTION UNIT...
control() {
    action=$1 allowed=
    shift
    for unit in "$@"; do
        ! may "${action#try-}" "$unit" || allowed="$allowed $unit"
    done
    [ -z "$allowed" ] || systemctl "$action" $allowed
}

# default_units FOLDER: the milter, and each timer and socket there that can be enabled.
default_units() {
    echo ubefilter-milter.service
    grep -l '^\[Install\]' "$1"/ubefilter-*.timer "$1"/ubefilter-*.socket | sed 's|.*/||'
}

# Those that are not in place yet, so that an upgrade leaves off what the admin has turned off.
new_to_source_installation() {
    for unit in "$@"; do
        [ -e "$local_lib/systemd/system/$unit" ] || echo "$unit"
    done
}

# start_units FOLDER UNIT...: enable and start these, and restart those of FOLDER that run already.
start_units() {
    # A job that is under way may finish. A timer brings its path and socket units along.
    running=$(grep -L '^Type=oneshot' "$1"/ubefilter-*.service "$1"/ubefilter-*.timer | sed 's|.*/||')
    shift
    [ $# = 0 ] || systemctl --quiet enable "$@"
    if ! systemd_runs; then
        echo "systemd is not running, so nothing was started." >&2
        return
    fi
    systemctl daemon-reload
    { control try-restart $running && control start "$@"; } ||
        echo "warning: a unit did not start. \`ubefilter doctor\` may say why." >&2
}

# stop_units FOLDER: stop and disable those whose files lie there.
stop_units() {
    # Services last, so that nothing starts one again.
    for file in "$1"/ubefilter-*.timer "$1"/ubefilter-*.path "$1"/ubefilter-*.socket \
        "$1"/ubefilter-*.service; do
        [ -e "$file" ] || continue
        ! systemd_runs || control stop "${file##*/}"
        systemctl --quiet disable "${file##*/}"
    done
}

remove_source_units() {
    for kind in timer path socket service; do
        rm -f "$local_lib"/systemd/system/ubefilter-*.$kind
    done
    rm -f "$local_lib/sysusers.d/ubefilter.conf" "$local_lib/tmpfiles.d/ubefilter.conf"
}

# All that the steps above made, but for the configuration, the learned data and their owner.
remove_generated_files() {
    ! systemd_runs || systemctl daemon-reload
    rm -f /usr/local/bin/ubefilter "$local_lib/tmpfiles.d/ubefilter-postfix.conf"
    rm -rf "$home/dovecot" /run/ubefilter /run/ubefilter-* \
        /var/spool/postfix/ubefilter /var/cache/ubefilter
    # Whatever else is there, such as a checkout, is the admin's.
    [ ! -d "$home" ] || rmdir --ignore-fail-on-non-empty "$home"
    echo "Remove the lines that name ubefilter from your mail servers' files, and reload them."
}

purge() {
    rm -rf /etc/ubefilter /var/lib/ubefilter
    ! getent passwd ubefilter >/dev/null || userdel ubefilter
    for group in $(getent group | cut -d : -f 1 | grep -x 'ubefilter\(-.*\)\?'); do
        [ "$group" = ubefilter-learn ] || groupdel "$group" || true
    done
    # A running Dovecot that names a missing group refuses every IMAP login.
    echo "The configuration and the learned data are deleted."
    echo "The group ubefilter-learn stays, since Dovecot may name it until it is reloaded."
}

print_next_steps() {
    echo "ubefilter is installed. The mail server's files are unchanged; these steps are yours."
    if has spamassassin || has spamd; then
        printf '\nComing from SpamAssassin? Add none of these lines yet, and first read\n%s\n' \
            "$docs/moving-from-spamassassin.md"
    fi
    if has_postfix; then
        printf '\nAdd to /etc/postfix/main.cf, then run `postfix reload`:\n\n'
        sed 's/^/    /' "$share/deploy/postfix/main.cf"
    elif has exim4 || has exim; then
        printf '\nFor Exim, stop any other spamd, then run:\n\n'
        printf '    %s\n' "systemctl disable --now ubefilter-milter" \
            "systemctl enable --now ubefilter-spamd"
    else
        printf '\nFor Sendmail, add to sendmail.mc, then rebuild sendmail.cf and restart it:\n\n'
        sed 's/^/    /' "$share/deploy/sendmail/ubefilter.mc"
    fi
    [ -z "$dovecot_steps" ] || printf '\n%s\n' "$dovecot_steps"
    printf '\nName your mailboxes under [training] in %s, then run:\n\n' "$config"
    printf '    %s\n' "systemctl start ubefilter-retrain" "ubefilter doctor"
    printf '\nThe manual starts at %s.\n' "$docs/README.md"
}
