"""Private values that their name gives away: a field's, or the words before them in a text."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rubricstream.intake.forms import WORD_START, Form, compact, last_group, phone_digits, word_hint

SCHEME = r"(?:(?i:bearer|basic|token) )?"

_CAMEL_START = rf"(?:{WORD_START}|(?<=[a-z])(?=[A-Z]))"
_QUOTE = r"""\\{0,8}["'`]"""
_ASSIGNS = rf"(?:{_QUOTE}|\*\*)?[ \t]{{0,3}}(?:=>|:=|[:=>](?![=:]))(?:\*\*)?[ \t]{{0,8}}"
_NOUNS = "number|no|code"
_LINKS = "is|was|to|as|at|on"
_TELLS = rf"(?: (?:(?i:{_NOUNS})\.?|#))?(?: (?i:{_LINKS})\b)?:? {{1,3}}"
_NUMBERED = r"(?:[_-]?\d)?"
_GAP = r"(?:[^\w]|\\[nrt])+"
_NAME_OF_PAIR = r'(?:name|key)\\*"\s*:\s*\\*"[^"]*'
_DATE = re.compile(r"\d{4}-\d\d-\d\d\b")
_QUOTED = r"""(?:"((?:[^"\\\n]|\\.)++)|\\{1,8}"([^"\\\n]++)|'([^'\n]++)|`([^`\n]++))"""
# It ends at a space, a quote, a closing tag or the next name=value, and leaves the sentence its punctuation.
_BARE = r"""(?![{\[(])((?:[^\s"'`\\&;,<]|[&;,](?![\w.-]{1,40}=)|<(?!/))*[^\s"'`\\&;,<.)\]}])"""
_NOT_A_WORD = r"(?=\S{0,40}?(?:[0-9]|[^\s\w.,;:?!'\"`()*/-]|[a-z][A-Z]|[a-z]![a-z]))(?=\S{5})"
_LAST_WORD = r" is (\w{5,64})(?<!ed)(?=[.!,]?\Z|[.!,]\s)"
_NOTHING = re.compile(
    r"(?i)null|none|nil|true|false|undefined|str(?:ing)?|\*+|\s*"
    r"|required|missing|(?:in)?(?:valid|correct|secure)|wrong|strong|empty|expired|too|must"
)


class Name(NamedTuple):
    field: re.Pattern[str]
    """Found in the name of a field that holds such a value."""
    in_text: Form
    """Its `canonical` also judges a field's value."""


def _name(
    kind: str, long: str, short: str, told: str, canonical: Callable[[str], str | None], then: str = "[^A-Za-z]"
) -> Name:
    """`long` names count at the end of any name, and `short` ones as its last word.

    `told` is how a value follows its name in a text, and `then` a hint of that or of a field's value.
    """
    long = long.replace(" ", "[ _.-]?")
    names = f"(?:(?i:{long})|{_CAMEL_START}(?i:{short}))"
    camel = "|".join(f"{word[0].upper()}(?i:{word[1:]})" for word in short.split("|"))
    hinted = f"(?:(?i:{long})|{word_hint(f'(?i:{short})')}|[a-z](?:{camel}))"
    hint = rf"{hinted}{then}|{_NAME_OF_PAIR}(?i:{long}|{short}){_NUMBERED}\\*\""
    in_text = Form(kind, hint, last_group(f"{names}(?:{told})"), canonical)
    return Name(re.compile(rf"{names}{_NUMBERED}\Z", re.ASCII), in_text)


def _shaped(kind: str, long: str, short: str, shape: str, canonical: Callable[[str], str] = compact) -> Name:
    """A name that counts only for values of its shape: a `phone` may be a product, and a `pin` a place on a map."""

    def if_shaped(value: str) -> str | None:
        is_shaped = re.fullmatch(shape, value.strip(), re.ASCII) and not _DATE.match(value)
        return canonical(value) if is_shaped else None

    told = rf"(?:{_ASSIGNS}|{_TELLS})(?:{_QUOTE})?({shape})(?![\w@]|[-.]\d)"
    then = rf"{_NUMBERED}(?:\\*\"\s*:\s*[{{\[]|{_GAP}(?:(?i:{_NOUNS}|{_LINKS}){_GAP})*[A-Za-z]{{0,5}}\d)"
    return _name(kind, long, short, told, if_shaped, then)


def _anything(value: str) -> str | None:
    return None if _NOTHING.fullmatch(value) else value


def _unless_folder(value: str) -> str | None:
    return None if re.match(r"[/~]|[A-Z]:\\", value) else _anything(value)


def _opaque(value: str) -> str | None:
    """A `token` may also be a coin or a word, an `authorization` a status, and either the call that gets one."""
    if "(" in value or (" " in value and "=" not in value):
        return None
    return value if len(value) >= 16 or (len(value) >= 6 and re.search(r"\d|[a-z][A-Z]", value)) else None


_ASSIGNED = rf"{_ASSIGNS}(?:(?:{_QUOTE})?(?i:bearer|basic|token) {_BARE}|{_QUOTED}|{_BARE})"
_ASSIGNED_OR_TOLD = rf"{_ASSIGNED}|{_TELLS}(?:{_QUOTED}|{_NOT_A_WORD}{_BARE})|{_LAST_WORD}"

NAMES = (
    _name(
        "secret",
        r"pass (?:word|wd|phrase|code)(?: (?:hash|confirm|confirmation|new|old|plain))?|secret(?: (?:string|value))?"
        r"|(?:api|access|private|secret|signing|encryption|license|auth|account|master|role|subscription) key"
        r"|(?:access|refresh|auth|api|session|bearer|bot) token|(?:db|smtp|user|admin) pass|security answer",
        "passwd",
        _ASSIGNED_OR_TOLD,
        _anything,
    ),
    _name(
        "secret",
        "token|authorization|cookies?|credentials?|secrets|api keys|session key",
        "auth|jwt|pass",
        # Test runners print PASS: before a name.
        rf"(?<!PASS){_ASSIGNED}|={_BARE}| is {_NOT_A_WORD}{_BARE}",
        _opaque,
    ),
    _name("secret", "passwords", "pwd", _ASSIGNED, _unless_folder),
    _shaped("secret", "(?:security|verification|pin|otp|mfa|2fa) code", "pin|otp|cvv|cvc", r"\d{3,8}"),
    _shaped(
        "phone",
        "(?:phone|mobile|contact|cell|fax) (?:numbers?|num|no)|(?:tele|cell)phone|msisdn|(?:call|text|reach) me",
        "phones?|mobile|tel|cell|fax|whatsapp",
        r"\+?\(?\d(?:[ .()-]{0,2}\d){6,14}",
        phone_digits,
    ),
    _shaped("card", "(?:card|cc) (?:number|num|no)|(?:credit|debit) card", "card|pan", r"\d(?:[ -]?\d){12,18}"),
    _shaped(
        "id",
        "(?:social security|national (?:id|insurance)|passport|tax id|driver'?s? licen[cs]e|aadhaar)"
        "(?: (?:number|no|id))?",
        "ssn|nino|iban|cpf",
        r"[A-Za-z]{0,5}\d(?:[A-Za-z]{0,4}[ .-]?\d){4,30}[A-Za-z]?",
    ),
)


def users_name(fields: Sequence[str]) -> Name:
    """The user's own fields: whole names, in any case and with any separators."""
    words = (re.findall(r"[^\W_]", field) for field in fields)
    names = "|".join("[ _.-]?".join(letters) for letters in words)
    in_text = Form("custom", f"(?i:{names})", last_group(rf"\b(?i:{names})(?:{_ASSIGNED})", 0), _anything)
    return Name(re.compile(rf"\A[\W_]*(?i:{names})\Z"), in_text)
