"""Secrets with no format of their own, known by the name or the words that introduce them.

RE2 finds the cue ("password", "api_key"). The functions here read a bounded window around it, so
the whole scan stays linear, and return the span of the secret if there is one.
"""

import re
from functools import lru_cache

from memwell.policy import secret_values as values

Span = tuple[int, int]

_WINDOW = 160
_LONGEST = 4096

_PASSWORD_NAME = re.compile(
    r"(?:pass_?(?:word|wd|phrase|code)|(?:^|_)(?:pwd|pw|pass|psk)|(?:^|_)pin_code"
    r"|密码|密碼|口令|passwort|contraseña|senha)s?$"
)
_KEY_NAME = re.compile(
    r"(?:(?:api|access|secret|private|auth|app|account|client|master|license|encryption|signing"
    r"|subscription|service|admin|role)_?key(?:_base)?|secret|token|credential|authorization"
    r"|^auth|密钥|令牌)s?$"
)
# Cursors and the like are called tokens too, and a run cannot go on without them.
_NOT_A_CREDENTIAL = re.compile(
    r"(?:page|next|prev|previous|continuation|pagination|cursor|sync|resume|idempotency|request"
    r"|client|task|change|start|starting|stop|end|eos|bos|pad|unk|sep|cls|mask|special|lock)"
    r"_?tokens?$|^(?:old_?)?pwd_$|(?:first|second|next|render|num|n|one|two|single|by|band|low|high"
    r"|is|has|use|ask|show|reset|forgot|change|confirm_reset)_pass(?:word)?$|public|publishable"
)


@lru_cache(maxsize=4096)
def kind_of_field(name: str) -> str | None:
    """What a field of this name holds: "password", "api_key", "token", "secret" or nothing."""
    if name in ("PWD", "pass", "PASS"):  # the working directory; the outcome of a test
        return None
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower().rstrip("_0123456789")
    if _NOT_A_CREDENTIAL.search(name):
        return None
    if _PASSWORD_NAME.search(name):
        return "password"
    if not _KEY_NAME.search(name):
        return None
    name = name.removesuffix("s")
    return "secret" if name.endswith("secret") else "api_key" if "key" in name else "token"


def is_field_secret(name: str, kind: str, value: str) -> bool:
    """Whether `value`, a whole string literal in the field `name`, is a secret of that kind."""
    if len(value) > _LONGEST:
        return False
    if kind == "password":
        return values.is_literal_password(value)
    if values.is_stand_in(value):
        return False
    if name.lower() in ("token", "tokens", "auth"):  # as often a word piece or a coin's address
        return values.is_generated(value) and not value.startswith("0x")
    return values.is_generated(value, 8) or (" " not in value and values.is_unlike_a_word(value))


_NAME_BEFORE = re.compile(r"[\w.-]{0,60}\Z", re.ASCII)
_ASSIGNED = re.compile(
    r"""(?:\\?["']\]?|\*\*|`)?(?:[ ]?:[ ]?(?:str|string|String)(?=[ ]?=))?
    (?P<sign>[ \t]{0,40}(?::=|=>|=(?!=)|:(?!:)|：|>(?=[^<\s]{1,200}</))(?:\*\*(?=[ ]))?[ \t]{0,40})
    (?:[bru]?(?P<quote>\\?["'`])(?P<quoted>[^\n]{0,4096}?)(?P=quote)
      |(?P<bare>[!#-&(-+\--:=?-\[\]-_a-~]{1,4096}))""",
    re.VERBOSE,
)


def assigned(text: str, start: int, end: int) -> tuple[str, Span] | None:
    """The value in ``name = value``, ``"name": "value"`` or ``<name>value</name>``."""
    match = _ASSIGNED.match(text, end)
    before = _NAME_BEFORE.search(text[max(0, start - 60) : start])
    name = (before[0] if before else "") + text[start:end]
    kind = kind_of_field(name.lstrip("-"))
    if not match or not kind:
        return None
    if match["quote"]:
        quoted = match["quoted"]
        # In `"password: " + name + "!"` the quotes enclose program text.
        spliced = quoted != quoted.strip() or quoted.startswith((")", ",", "+", "%", ".", "]"))
        found = not spliced and is_field_secret(name, kind, quoted)
        return (kind, match.span("quoted")) if found else None
    value = re.split(r"&(?=\w+=)", match["bare"])[0].rstrip(".:)]}")
    span = (match.start("bare"), match.start("bare") + len(value))
    if values.is_stand_in(match["bare"]) or values.is_stand_in(value):
        return None
    setting = match["sign"] == "=" and (name.isupper() or name.startswith("--"))
    if values.is_expression(value) and not (setting and re.fullmatch(r"[a-z\d_]+", value)):
        return None
    if kind != "password":
        found = values.is_generated(value, 8) and is_field_secret(name, kind, value)
    else:
        lead = text[max(0, start - 60) : start].removesuffix(before[0] if before else "")
        found = values.is_unlike_a_word(value) or _is_bare_word_setting(
            value, match["sign"], lead, text[span[1] : span[1] + 2], setting
        )
    return (kind, span) if found else None


def _is_bare_word_setting(value: str, sign: str, lead: str, rest: str, setting: bool) -> bool:
    """A plain word is a password in configuration, and a variable in a program."""
    if setting or sign == ">":
        return values.is_literal_password(value)
    if not values.is_chosen_word(value):
        return False
    if sign == "=":  # a connection string or a query, not a keyword argument
        return bool(re.search(r"(?:[;&?]|=[\w.-]+ )\Z", lead)) or (
            rest[:1] in ("", "\n") and lead[-1:] in ("", "\n")
        )
    return "=" not in sign and value.islower() and rest[:1] in ("", "\n", "\r")


_TOKEN = re.compile(
    r"""\s*(?:(?P<quote>["'`“‘「]|\*\*)(?P<quoted>[^\n]{1,200}?)(?:["'`”’」]|\*\*)(?![A-Za-z0-9])
    |(?P<bare>[:=]|[!-~]{1,4096})|(?P<other>[^\s!-~“‘「]{1,40}))""",
    re.VERBOSE,
)
_LINK = re.compile(
    r"(?i)is|was|are|be|to|now|'s|’s|as|reads|remains|[:=—–→-]|[-=]>|ist|lautet|es|est|é|è"
    r"|.*[是为為成：は는은]"
)
_HEDGE = re.compile(r"(?i)now|just|still|simply|actually|currently|literally|probably|this|set")
_MINE = re.compile(r"(?i)\b(?:my|our|his|her|their|wi-?fi|admin|root)\b(?: [\w'-]+){0,2} \Z")


def stated(text: str, start: int, end: int, *, password: bool) -> Span | None:
    """The value in "my password for the router is …", read to the end of the sentence."""
    position, linked, direct = end, True, True
    personal = password and bool(_MINE.search(text[max(0, start - 40) : start]))
    if text[end : end + 1] in ('"', "'", "`", "(", "[", "]", ".", "_", "=", ")", "/", "-"):
        if not text.startswith("'s ", end):
            return None
    said = False  # an "is" came, and nothing since but hedges
    while position < end + _WINDOW and (token := _TOKEN.match(text, position)):
        if "\n" in text[position : token.start(token.lastgroup or 0)] and not (said and linked):
            return None
        position = token.end()
        word = token[0].strip()
        if _LINK.fullmatch(word):
            said, linked = word not in ("to", "as", "-"), True
            continue
        if linked and (span := _stated_value(text, token, password, said, personal, direct)):
            return span
        if _HEDGE.fullmatch(word.rstrip(":")) and linked:
            continue
        if said or word[-1] in ".!?;。！？；" or "，" in word:
            return None
        said = linked = word.endswith(":")
        direct = False
    return None


def _stated_value(
    text: str, token: re.Match[str], password: bool, said: bool, personal: bool, direct: bool
) -> Span | None:
    group = "quoted" if token["quote"] else "bare"
    value = token[group] or ""
    if group == "bare":
        value = value.rstrip(".,;:?)\"'")
    span = (token.start(group), token.start(group) + len(value))
    if not value or values.is_stand_in(value) or values.is_expression(value):
        return None
    if not password:
        return span if values.is_generated(value, 12) and not value.startswith("0x") else None
    if values.is_unlike_a_word(value):
        # "Reset the password for ticket 4521 to 2026" holds numbers that are not the password.
        return span if not value.isdigit() or said or len(value) >= 6 else None
    if group == "quoted":
        return span if personal and values.is_literal_password(value) else None
    if not (said and personal):
        return None
    clause = re.split(r"[.,;!?\n]| and | but | so ", text[span[0] : span[0] + _WINDOW])[0].rstrip()
    if values.is_chosen_word(clause) or values.is_passphrase(clause.lower().split()):
        return span[0], span[0] + len(clause)
    return None
