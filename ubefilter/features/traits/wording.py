"""Traits of what a message asks, by phrases in the languages that most spam is written in.

Words learnt from public mail carry over poorly, since that mail has few languages and few
campaigns. Here the phrases are given, and only each topic's weight is learnt. As in the `words`
view, only the first eight bytes of a word count, and accents do not.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.schema import encode
from ubefilter.features.tokenizers import TOKEN_PAIRS, Hashes
from ubefilter.features.traits.catalogue import Found

PHRASES = {
    "greeting": """dear customer, dear user, dear client, dear friend, dear sir, dear beneficiary,
        dear valued, dear account, dear email, dear beloved, hello dear, dearest, dear winner,
        dear cardholder, good day, greetings, attn, geehrter kunde, lieber kunde, geehrte kundin,
        liebe kundin, cher client, chere cliente, estimado cliente, estimado usuario,
        prezado cliente, caro cliente, gentile cliente, geachte klant, beste klant, kære kunde""",
    "threat": """suspended, suspension, deactivated, blocked, locked, restricted, disabled,
        be deleted, be closed, be terminated, permanently, on hold, failure to, to avoid,
        lose access, unusual activity, gesperrt, sperrung, sperren, eingeschrankt, deaktiviert,
        einschrankungen, geloscht, suspendu, bloque, desactive, suspendida, bloqueada, bloqueado,
        bloqueio, suspensa, cancelamento, sospeso, bloccato, geblokkeerd, blokeret, spærret,
        停止, 制限, 異常""",
    "verify": """verify your, validate your, revalidate, confirm your, update your, upgrade your,
        restore your, reactivate, verify now, update now, same password, current password,
        your identity, verifizieren, aktualisieren, ihre daten, ihrer daten, ihre identitat,
        ihrer identitat, datenabgleich, legitimation, vos informations, verifique, actualice,
        atualize, regularize, seus dados, verifieren, uw gegevens, opdater, bekræft""",
    "mailbox": """mailbox, quota, webmail, email account, mail account, incoming messages,
        incoming mails, incoming emails, pending messages, help desk, helpdesk, password expires,
        password expiry, storage limit, cloud storage, postfach""",
    "urgency": """24 hours, 48 hours, 72 hours, 24hrs, 48hrs, immediately, urgent, urgently,
        final notice, last warning, final warning, action required, immediate action, expired,
        act now, umgehend, dringend, schnellstmoglich, 24 stunden, 48 stunden, abgelaufen,
        urgente, imediatamente, expiram, expirando, expira, udløbet, verlopen, 緊急""",
    "prize": """congratulations, you won, have won, winner, been selected, been chosen, claim your,
        claim now, your reward, your prize, free gift, short survey, lottery, giveaway, lucky,
        gewinner, gewonnen, ausgewahlt, gluckwunsch, gewinnen, felicitations, gagne, felicidades,
        ganador, parabens, resgate, resgatar, seus pontos, gefeliciteerd, tillykke, vundet""",
    "fortune": """beneficiary of, the beneficiary, inheritance, of kin, barrister, million dollars,
        million usd, million united, sum of, atm card, western union, consignment, compensation,
        business proposal, late husband, deceased, your fund, your funds, the fund, widow,
        loan offer, loans, investment, spende, millionen, darlehen, kredit""",
    "payment": """wire transfer, gift cards, bank details, banking details, direct deposit,
        bitcoin address, btc address, bitcoin wallet, processing fee, bankverbindung""",
    "contact": """get back, kindly, full name, full names, your full, whatsapp, more details,
        if interested, are interested, reply me, contact me, telegram""",
    "crypto": """bitcoin, btc, usdt, airdrop, wallet, crypto, cryptocurrency, nft, casino,
        free spins, freispiele, jackpot""",
    "cure": """weight loss, belly fat, lose weight, erectile, erection, viagra, cialis, keto, cbd,
        gummies, blood sugar, tinnitus, prostate, neuropathy, fungus, doctors, trick, miracle,
        shocking, pills, abnehmen, potenz""",
    "sex": """singles, dating, horny, sexy, sex, naked, nude, hookup, porn, masturbating, webcam,
        hot girls, pussy, penis""",
    "pitch": """seo, first page, your website, web design, app development, price list,
        our factory, manufacturer, supplier, guest post, quotation, purchase order, email list""",
    "parcel": """your package, your parcel, customs, redelivery, shipping fee, delivery fee,
        ihr paket, zollgebuhren, votre colis, su paquete, encomenda, alfandega, uw pakket,
        din pakke""",
    "click": """click here, click below, click the, click on, link below, klicken sie,
        hier klicken, folgenden link, den button, cliquez ici, clique aqui, haga clic, klik hier,
        klik her""",
    "reassurance": """safely ignore, ignore this, did not, no action, never ask, ignorieren""",
    "footer": """privacy policy, preferences, in browser, your browser, impressum, instagram,
        facebook, twitter""",
    "receipt": """subtotal, total, receipt, ending in, qty, thanks for, thank you""",
    "conversation": """wrote, schrieb, escribio, ecrit, thanks, cheers""",
}
_SHIFT = np.array(16, np.uint32)


def wording_traits(found: Found, words: Hashes) -> None:
    """`words` are the text's tokens and pairs."""
    for topic, phrase in dict.fromkeys(each[1:] for each in phrases_in(words)):
        if f"says-{topic}" in found:
            found.setdefault(f"says-{topic}-again", phrase)
        else:
            found[f"says-{topic}"] = phrase


def phrases_in(words: Hashes) -> list[tuple[int, str, str]]:
    """Each phrase's place among the tokens and pairs, its topic, and its text."""
    may_be_phrase, phrases = _index()
    places = may_be_phrase.take(words >> _SHIFT).nonzero()[0]
    hashes = zip(places.tolist(), words.take(places).tolist(), strict=True)
    return [(at, *phrases[each]) for at, each in hashes if each in phrases]


@cache
def _index() -> tuple[NDArray[np.bool_], dict[int, tuple[str, str]]]:
    """Which high halves of a hash some phrase has, and each phrase by its hash."""
    listed = [(topic, each.strip()) for topic in PHRASES for each in PHRASES[topic].split(",")]
    hashes = TOKEN_PAIRS.hashes(encode(" , ".join([phrase for _, phrase in listed]) + " ,"))
    commas = np.flatnonzero(hashes == hashes[-1])
    # Before a comma stand its pair, the phrase's last token, and the pair that ends in that.
    is_pair = np.diff(commas, prepend=-2) > 4
    own = hashes[commas - 2 - is_pair]
    may_be_phrase = np.zeros(1 << 16, np.bool_)
    may_be_phrase[own >> _SHIFT] = True
    return may_be_phrase, dict(zip(own.tolist(), listed, strict=True))
