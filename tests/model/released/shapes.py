"""Well-formed, model-written mail of many shapes. The pinned vectors rest on it: never change it.

It is written out by hand, since what the `email` package generates differs between versions.
"""

import base64
import hashlib
import json
import quopri
import random

COUNT = 300

WORDS = {
    "us-ascii": "agenda budget review Thursday the your for with FREE offer! $20 (draft) #7 [note] "
    "today; running photos WINNER claim 2026 don't e-mail CONGRATULATIONSTOALLWINNERS wow!!",
    "iso-8859-1": "Grüße für die Besprechung café réunion mañana año größer très Frühling 15",
    "windows-1252": "price €40 “quoted” naïve dash – invoice it’s Œuvre due now",
    "koi8-r": "привет встреча завтра отчёт спасибо письмо Москва проект бюджет",
    "gb2312": "会议 明天上午 报告 谢谢你 发票优惠 项目计划 联系我们",
    "shift_jis": "会議の 明日 ありがとう ございます 無料 プレゼント お知らせ",
    "utf-8": "καλημέρα नमस्ते สวัสดีครับ 안녕하세요 pаypаl fr\u200bee ｆｕｌｌ ᴄʟɪᴄᴋ 🎁 plain words",
}
HOSTS = "office.example mail.office.example shop.example.com news.example.co.uk example.org".split()
FIELDS = (
    "Reply-To: replies@{host}",
    "In-Reply-To: <{number}.parent@{host}>",
    "References: <{number}.root@{host}>\n <{number}.parent@{host}>",
    "Cc: Second Reader <second@{host}>",
    "Sender: owner@{host}",
    "X-Mailer: Postbird {number}.1",
    "User-Agent: Letterbox/{number} ({long})",
    "Organization: Example Works {number}",
    "Content-Language: en-GB",
    "X-Priority: 1 (Highest)",
    "X-MSMail-Priority: High",
    "X-MimeOLE: Produced By Example V{number}",
    "Importance: high",
    "Auto-Submitted: auto-generated",
    "Feedback-ID: {number}:campaign:{host}",
    "DKIM-Signature: v=1; a=rsa-sha256; d={host}; s=s1;\n h=from:to; bh=YWJj; b={long}",
    "List-Id: Talk <talk.{host}>",
    "List-Unsubscribe: <https://{host}/leave/{number}>",
    "List-Unsubscribe-Post: List-Unsubscribe=One-Click",
    "Precedence: bulk",
    # These must not count.
    "Received: from {host} by mx.example.org; Thu, 1 Jan 2026 10:00:00 +0000",
    "Return-Path: <bounces@{host}>",
    "Delivered-To: user@example.org",
    "X-Spam-Status: No, score=0.{number}",
    "Status: RO",
)
FILES = (("application/pdf", "bill.PDF"), ("image/png", "logo.png"), ("application/zip", "notes"))


def message(number):
    rng = random.Random(number)
    charset = rng.choice([*WORDS, "us-ascii", "us-ascii", "utf-8"])
    host = rng.choice(HOSTS)
    name = rng.choice(["Office Desk", "News", _encoded(_words(rng, charset, 2), charset), ""])
    subject = _words(rng, charset, rng.choice([1, 3, 6, 50]))
    subject = rng.choice(["", "", "Re: ", "[SPAM] "]) + rng.choice([subject, subject.upper()])
    lines = [
        f"From: {name} <{rng.choice(['desk', 'no-reply', f'user{number}'])}@{host}>",
        f"To: {rng.choice(['user@example.org', 'A User <user@example.org>, b@example.org'])}",
        f"Subject: {_encoded(subject, 'utf-8')}",
        f"Date: {number % 28 + 1} Feb 2026 10:{number % 60:02}:00 {rng.choice(['+0000', '-0500'])}",
        f"Message-ID: <{number}.{rng.getrandbits(32):08x}@{rng.choice(HOSTS)}>",
    ]
    for field in rng.sample(FIELDS, rng.choice([0, 3, 8, len(FIELDS)])):
        lines.append(field.format(host=rng.choice(HOSTS), number=number, long="QUJD" * 30))
    rng.shuffle(lines)
    raw = "\n".join([*lines, "MIME-Version: 1.0", ""]).encode() + _body(rng, charset)
    return raw.replace(b"\n", b"\r\n") if number % 4 == 0 else raw


def fingerprints(raw, document):
    """Short digests of the message, and of each kind of feature that was read from it."""
    features = (
        document.slots.tolist(),
        sorted(document.terms.items()),
        [f"{value:.6f}" for value in document.statistics],
    )
    parts = (raw, *(json.dumps(each).encode() for each in features))
    return [hashlib.sha256(part).hexdigest()[:8] for part in parts]


def _words(rng, charset, count):
    return " ".join(rng.choices(WORDS[charset].split(), k=count))


def _encoded(text, charset):
    if text.isascii():
        return text
    pieces = (text[at : at + 10].encode(charset) for at in range(0, len(text), 10))
    return "\n ".join(f"=?{charset}?B?{base64.b64encode(each).decode()}?=" for each in pieces)


def _body(rng, charset):
    lines = [_words(rng, charset, 9) for _ in range(rng.choice([1, 3, 12, 40, 160]))]
    links = [f"https://w{n}.{rng.choice(HOSTS)}/{n}" for n in range(rng.choice([0, 0, 1, 3, 25]))]
    markup = [rng.choice(["<p>{}</p>", "<div><b>{}</b> &amp; co</div>"]).format(x) for x in lines]
    markup += [f'<p><a href="{link}">{_words(rng, charset, 2)}</a></p>' for link in links]
    if rng.random() < 0.4:
        hidden = "\n".join(_words(rng, charset, 9) for _ in range(rng.choice([1, 20])))
        markup.insert(0, f'<div style="display:none">{hidden}</div>')
    plain = _text(rng, "plain", charset, [*links, *lines])
    html = _text(rng, "html", charset, ["<html><body>", *markup, "</body></html>"])
    both = _multipart("alternative", [plain, html])
    body = rng.choice([plain, plain, html, both, _multipart("related", [html, _file(*FILES[1])])])
    files = [_file(*rng.choice(FILES)) for _ in range(rng.choice([0, 0, 0, 1, 2, 12]))]
    return _multipart("mixed", [body, *files]) if files else body


def _text(rng, subtype, charset, lines):
    content = "\n".join([*lines, ""]).encode(charset)
    encoding, encode = rng.choice(
        [("8bit", bytes), ("base64", base64.encodebytes), ("quoted-printable", quopri.encodestring)]
    )
    head = f"Content-Type: text/{subtype}; charset={charset}\nContent-Transfer-Encoding: {encoding}"
    return f"{head}\n\n".encode() + encode(content)


def _file(media_type, name):
    return (
        f'Content-Type: {media_type}\nContent-Disposition: attachment; filename="{name}"\n'
        "Content-Transfer-Encoding: base64\n\nAAECAwQF\n"
    ).encode()


def _multipart(subtype, parts):
    mark = f"--=_{subtype}".encode()
    head = f'Content-Type: multipart/{subtype}; boundary="=_{subtype}"\n\n'.encode()
    return head + b"".join(mark + b"\n" + part + b"\n" for part in parts) + mark + b"--\n"
