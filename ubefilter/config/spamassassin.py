"""SpamAssassin's settings, and what takes the place of each here."""

_RULES = "Rules are [[rules]] tables, with `name`, `field`, `matches` and `points`."
_LEARNING = "The model learns from the mailboxes in [training], and from `ubefilter learn`."
_COSTS = "Mail is tagged from a score of 5, and costs.cost_ratio decides how much reaches it."

_GROUPS = {
    "required_score required_hits": _COSTS,
    "welcomelist_from": "Senders to accept without proof go in policy.allow_unverified.",
    "welcomelist_auth welcomelist_from_dkim welcomelist_from_spf welcomelist_from_rcvd "
    "def_welcomelist_auth def_welcomelist_from_dkim def_welcomelist_from_spf "
    "def_welcomelist_from_rcvd": "Senders to accept on proof by SPF or DKIM go in policy.allow.",
    "blocklist_from": "Senders to refuse go in policy.deny.",
    "all_spam_to": "Recipients whose mail is not filtered go in policy.exempt_recipients.",
    "welcomelist_to more_spam_to blocklist_to": (
        "A [[policy.recipients]] table gives some recipients a cost_ratio of their own."
    ),
    "rewrite_header rewrite_subject": (
        "The text before the subject of spam is policy.subject_tag."
    ),
    "header body rawbody full uri mimeheader": _RULES,
    "meta": "A [[rules]] table combines others with `when`.",
    "score": "A [[rules]] table takes its score in `points`.",
    "describe": "A [[rules]] table takes its `description`.",
    "trusted_networks internal_networks msa_networks": (
        "There it names relays whose Received headers are believed, and their mail is still "
        "scanned. Our policy.trusted_networks lets mail pass unscored, so never copy one into "
        "the other."
    ),
    "use_bayes use_bayes_rules use_learner bayes_auto_learn bayes_path bayes_auto_expire "
    "bayes_auto_learn_threshold_spam bayes_auto_learn_threshold_nonspam bayes_file_mode "
    "bayes_min_ham_num bayes_min_spam_num bayes_store_module bayes_learn_to_journal "
    "bayes_expiry_max_db_size": _LEARNING,
    "bayes_ignore_header": "The model never learns from a filter's headers.",
    "report_safe report_safe_copy_headers report_contact report clear_report_template "
    "unsafe_report clear_unsafe_report_template report_hostname report_charset": (
        "Spam is never wrapped in a report. `ubefilter check --explain` explains a verdict."
    ),
    "add_header remove_header clear_headers fold_headers": (
        "The verdict is always in X-Spam-Flag, X-Spam-Level and X-Spam-Status."
    ),
    "skip_rbl_checks skip_uribl_checks dns_available dns_server rbl_timeout uridnsbl urirhsbl "
    "urirhssub dns_query_restriction": "DNS lists are off until [senders] names them.",
    "use_auto_welcomelist use_txrep": "Each sender's record is learnt from the site's mailboxes.",
    "ok_languages ok_locales": "The model learns the site's languages from its mail.",
    "normalize_charset": "Text is always decoded before rules see it.",
    "use_razor2 use_pyzor use_dcc": "ubefilter asks no checksum service.",
    "shortcircuit": "A [[rules]] table with an `action` decides alone.",
    "loadplugin tryplugin": "ubefilter has no plugins.",
}
_COUNTERPARTS = {key: advice for keys, advice in _GROUPS.items() for key in keys.split()}


def canonical_setting(key: str) -> str:
    """As SpamAssassin 4 reads it, which takes the older names of its lists too."""
    key = key.lower().replace("-", "_")
    return key.replace("whitelist", "welcomelist").replace("blacklist", "blocklist")


def counterpart(key: str) -> str | None:
    """A sentence on what to use instead, if this is one of SpamAssassin's usual settings."""
    return _COUNTERPARTS.get(canonical_setting(key))
