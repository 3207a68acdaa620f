"""What speakers say of themselves: constraints, tastes, habits and lasting facts.

The simple present is English's tense for what lasts, so a first-person clause in it is kept unless
its verb is one of thinking, saying or asking, or it points at something in the conversation.
"""

from __future__ import annotations

from dataclasses import replace

from memwell.policy.claims import lexicon as lex
from memwell.policy.claims.claim import USER, Footing, Statement
from memwell.policy.claims.cues import (
    NOUN_END,
    RECURRING,
    WHY,
    Setting,
    bare,
    choice,
    points_at_context,
    stated,
)
from memwell.policy.claims.grammar import Clause, Mood
from memwell.policy.claims.lexicon import Form, either
from memwell.policy.claims.phrase import Phrase
from memwell.records import Category

_CONDITION = (
    r"allergic|allerg(?:y|ies)|\S*intoleran(?:t|ces?)|anaphyla\S+|co?eliac|diabet(?:ic|es)|asthma(?:tic)?"
    r"|epilep\S+|pregnant|vegan|vegetarian|pesc[ae]tarian|kosher|halal|teetotal\S*|wheelchair"
    r"|colou?r-?blind|blind|deaf|dyslexi[ac]|disability|disorder|syndrome|disease|chronic|\S+itis"
    r"|\S*phobi[ac]|injury|medical|sensitiv(?:e to|ity)|migraines|impair(?:ed|ment)|restrictions?"
)
_TAKING_IN = lex.words("eat drink consume digest tolerate wear afford lift drive swim travel fly")
_CONSUMING = lex.words(
    "use eat drink go stick opt buy watch wear play read"
)  # the object says it all
_FOND = (
    r"fan|lover|enthusiast|advocate|believer|supporter|buff|addict|fond|keen|into|partial|passionate"
    r"|interested|drawn|attracted|obsessed|crazy about|committed|dedicated|devoted|comfortable|open to"
    r"|particular about|willing|preference|passion|interest|love|liking|fondness|affinity|soft spot"
)
_AVERSE = (
    r"averse|opposed|against|afraid of|scared of|terrified|uncomfortable|uninterested|unwilling|wary"
    r"|(?:sick|tired) of|put off|turned off|(?:bored|annoyed|bothered|overwhelmed|distracted) by"
    r"|aversion|dislike|distaste|hatred|disdain|fear|objection|no (?:interest|patience|desire|time)"
)
_FAVOURITE = r"favou?rite|preferred|go-to|usual|default|ideal"
_NOT_LASTING = lex.words(
    """think know guess mean see understand agree disagree wonder hope suppose believe assume
    apologize apologise thank say ask bet promise doubt remember forget wish need want expect notice
    realize realise appreciate hear admit swear insist repeat accept give tell suggest recommend
    receive seem keep look be have do let choose pick click type open call add put"""
)
_OF_THE_MOMENT = either(
    """question questions problem problems issue issues error errors bug idea doubt request feeling
    clue task thought suggestion favor favour minute look no trouble one"""
)
_TRAIT = (
    r"\S+(?:-handed|-free|-based|-employed|-conscious|-oriented|-minded|lingual|ist|ian|ese)"
    r"|married|single|divorced|engaged|widowed|retired|unemployed|introverted|extroverted|shy|tall"
    r"|(?:fluent|proficient|experienced|skilled|trained|qualified) (?:in|with|at)|new to|prone to"
    r"|(?:good|bad|terrible) (?:at|with)|on an? (?:\S+ ){0,3}(?:diet|budget|visa)|in my \S+"
)
_OWN_DETAILS = either(
    """name surname nickname birthday age address email number phone timezone zone pronouns language
    tongue job role title profession occupation hometown city nationality religion height weight size
    type hobby hobbies goal dream major degree specialty speciality anniversary diet style"""
)


def constraint(clause: Clause, setting: Setting) -> list[Statement]:
    """What must never be overlooked: health, diet, and what the speaker can't do."""
    if not clause.by_speaker or clause.past or points_at_context(clause.rest):
        return []
    verb, rest = clause.verb, clause.rest
    main = rest.before(rf"{WHY}|that|which|who")
    holds = verb in (
        "be",
        "have",
        "get",
        "suffer",
        "follow",
        "keep",
        "adhere",
        "use",
        "observe",
        "eat",
    )
    if holds and clause.mood is Mood.PLAIN and main.has(_CONDITION) and not main.has(_FOND):
        lifted = clause.negated or rest.starts("no|not")
        category, reason = (
            (Category.FACT, "a fact") if lifted else (Category.CONSTRAINT, "a constraint")
        )
        value = bare(main).without(r"(?:an? )?(?:severe|serious|mild|strict|bad|\S+ly)")
        return [
            stated(clause, category, f"{reason} about the user", value=value.text, negated=lifted)
        ]
    unable = clause.negated and clause.mood is Mood.CAN and verb not in ("stand", "bear", "wait")
    barred = verb == "be" and (
        rest.starts("unable") or (clause.negated and rest.starts("allowed|able"))
    )
    reasoned = rest.has(r"due to|because of|for \S+ reasons|without getting")
    timed = rest.has(
        rf"{RECURRING}|\w+days|weekends|nights|evenings|mornings|after|before|more than"
    )
    limited = (
        verb in _TAKING_IN
        or reasoned
        or timed
        or (verb in ("have", "take", "handle") and _generic(rest))
    )
    obliged = clause.mood is Mood.MUST and (
        verb in ("avoid", "stay") or (clause.negated and limited)
    )
    if (
        (unable and limited)
        or (barred and (reasoned or timed or rest.has(either(_TAKING_IN))))
        or obliged
    ):
        return [
            stated(
                clause,
                Category.CONSTRAINT,
                "a constraint on the user",
                value=bare(rest).text,
                negated=True,
            )
        ]
    return []


def preference(clause: Clause, setting: Setting) -> list[Statement]:
    """A like or a dislike, told by a verb, an adjective or a noun of attitude."""
    if not clause.by_speaker:
        return _preference_in_third_person(clause)
    found = _attitude(clause)
    if found is None:
        return []
    thing, likes = found
    parts = choice(clause, thing)
    value = Phrase(parts["value"])
    if not value or points_at_context(thing.before(r"(?:for|on|in) this")):
        return []
    exclusive = clause.verb in ("prefer", "favor", "favour", "use", "go", "stick", "choose", "opt")
    statement = stated(
        clause,
        Category.PREFERENCE,
        "a preference",
        negated=likes == (clause.negated or clause.mood is Mood.FORMER),
        exclusive=exclusive or clause.whole.has("preference|rather"),
        action=clause.verb,
        confidence=0.7 if clause.mood is Mood.WOULD else 0.9,
        **parts,
    )
    if clause.mood is Mood.FORMER:
        return [replace(statement, change=True, footing=Footing.RECORD)]
    if value.is_name and not statement.negated:
        relation = "uses" if clause.verb == "use" else "prefers" if exclusive else "likes"
        statement = replace(statement, relations=((USER, relation, value.text),))
    return [statement]


def _attitude(clause: Clause) -> tuple[Phrase, bool] | None:
    """The object of an attitude, and whether the word for it is one of liking."""
    verb, rest, mood = clause.verb, clause.rest, clause.mood
    if clause.past and mood is not Mood.FORMER:
        return None
    if mood is Mood.WOULD and not clause.negated and verb != "prefer":
        return (rest, True) if "rather" in clause.adverbs else None
    if verb in lex.LIKING | lex.DISLIKING:
        return rest, verb in lex.LIKING
    if clause.negated and verb in ("stand", "bear", "abide", "stomach", "care", "tolerate"):
        return rest.without("for|about"), True
    if verb in ("be", "have", "feel", "get", "become"):
        for pattern, likes in ((_AVERSE, False), (_FOND, True)):
            before, word, after = rest.cut(pattern)
            if word and len(before) <= 4 and not before.has(NOUN_END):
                thing = after.without("of|for|to|in|on|about|with|by|towards?")
                return thing or before.without("not").without("an?").without(
                    "big|huge|real"
                ), likes != before.has("not|no")
    if verb in ("steer", "stay", "shy", "keep") and rest.starts("clear|away"):
        return rest[2:], False
    if verb in ("lean", "gravitate", "swear", "insist", "care", "thrive") and rest.starts(NOUN_END):
        return rest[1:], True
    return _habitual_choice(clause)


def _habitual_choice(clause: Clause) -> tuple[Phrase, bool] | None:
    verb, rest, mood = clause.verb, clause.rest, clause.mood
    habit = bool(clause.adverbs & lex.HABIT_ADVERBS) or mood is Mood.HABIT
    if verb in ("want", "need", "require") or mood is Mood.WANT:
        return (
            (rest, True)
            if (habit or clause.negated) and _generic(rest) and verb not in ("know", "be")
            else None
        )
    if mood in (Mood.WILL, Mood.WOULD) and (clause.negated or habit) and _generic(rest):
        return (rest, True) if verb not in _NOT_LASTING and clause.form is Form.BASE else None
    if not clause.present or mood not in (Mood.PLAIN, Mood.HABIT, Mood.FORMER):
        return None
    if verb == "use" and (habit or clause.negated or rest.has("as my|for")):
        return rest, True
    if (habit or clause.negated) and verb not in _NOT_LASTING | {"get", "feel"}:
        return (rest if verb in _CONSUMING and rest else _from_verb(clause)), True
    return None


def _from_verb(clause: Clause) -> Phrase:
    return clause.predicate[len(clause.predicate) - len(clause.rest) - 1 :]


def _generic(noun: Phrase) -> bool:
    """Whether it names a kind of thing, not one that the conversation has at hand."""
    return bool(noun) and not noun.starts("the|my|it|this|that|you|to (?:know|see|be)")


def _preference_in_third_person(clause: Clause) -> list[Statement]:
    """ "My favourite is X", "X is my go-to", "X gives me a headache"."""
    subject, rest = clause.subject, bare(clause.rest)
    if not clause.verb or not subject or clause.past or clause.mood is not Mood.PLAIN:
        return []
    named = rf"(?:my|our) (?:\S+ )?(?P<least>least )?(?:(?:{_FAVOURITE})(?P<role>.*?)|(?P<kind>.+?) of choice|preference)(?: for (?P<use>.+))?"
    for label, value in ((subject, rest), (rest.without("now|still|not"), subject)):
        if clause.verb == "be" and (found := label.match(named)) and not points_at_context(value):
            role = found["role"] or found["kind"]
            parts = choice(clause, value.without("now|still"))
            parts |= {
                "attribute": role.text or None,
                "purpose": found["use"].text or parts["purpose"],
            }
            negated = clause.negated or label.has("least")
            return [
                stated(
                    clause,
                    Category.PREFERENCE,
                    "a preference",
                    exclusive=True,
                    negated=negated,
                    **parts,
                )
            ]
    if subject.first in lex.PRONOUNS | lex.DEMONSTRATIVES and not clause.rest.has(
        r"(?:to|for) me (?:that|to)"
    ):
        return []
    affects = rest.starts("me") or rest.has(
        r"(?:to|for|with) me|my (?:thing|cup of tea|style|\S+ peeve)"
    )
    cleft = subject.has(rf"i (?:\S+ )?{either(lex.LIKING | lex.DISLIKING)}")
    if cleft or (
        affects
        and clause.present
        and not subject.starts("the|my|your")
        and not points_at_context(subject)
    ):
        return [
            stated(
                clause,
                Category.PREFERENCE,
                "a preference",
                value=clause.text,
                confidence=0.7,
                footing=Footing.NO_REQUEST,
            )
        ]
    return []


def fact(clause: Clause, setting: Setting) -> list[Statement]:
    """Who the speaker is, what they have, and what they do as a rule."""
    if not clause.by_speaker:
        return _own_detail(clause)
    verb, rest = clause.verb, bare(clause.rest)
    if clause.mood not in (Mood.PLAIN, Mood.HABIT) or not clause.subject or points_at_context(rest):
        return []
    statement = stated(
        clause,
        Category.FACT,
        "a fact about the user",
        value=rest.text,
        negated=clause.negated,
        action="have" if verb in ("own", "get") else verb,
    )
    if verb == "be":
        return [] if clause.past else _identity(statement, rest)
    if (clause.completed and verb in ("quit", "stop", "leave", "sell", "give")) or verb == "quit":
        ended = rest.without(r"up|(?:my job|working) (?:at|for)").without("using|eating|drinking")
        return [
            replace(statement, value=ended.text, negated=True, change=True, footing=Footing.RECORD)
        ]
    if (verb in ("have", "own") and not clause.past) or (verb == "get" and clause.perfect):
        if not rest or rest.before(NOUN_END).has(_OF_THE_MOMENT) or rest.starts("the|to"):
            return []
        kin = (
            rest.before(NOUN_END).has(rf"{either(lex.PEOPLE)}s?|experience|degree") or verb == "own"
        )
        return [
            statement if kin else replace(statement, footing=Footing.NO_REQUEST, confidence=0.7)
        ]
    statement = replace(
        statement, value=rest.text if verb in _CONSUMING else bare(_from_verb(clause)).text
    )
    if verb == "use" and rest.is_name and not clause.negated:
        statement = replace(statement, relations=((USER, "uses", rest.text),))
    if clause.completed:
        milestone = verb in ("graduate", "retire", "marry", "adopt") or rest.starts(
            "married|engaged|promoted|divorced"
        )
        return [statement] if milestone else []
    if clause.form is Form.ING:
        lasting = verb in ("learn", "study", "train", "save", "raise") or (
            clause.perfect and rest.has(r"years|since")
        )
        return [statement] if lasting and not clause.past else []
    recurring = clause.whole.has(RECURRING) or bool(clause.adverbs & lex.HABIT_ADVERBS)
    if not clause.present or not rest or (verb in _NOT_LASTING and not recurring):
        return []
    if rest.before(NOUN_END).has(_OF_THE_MOMENT) or (
        verb in ("get", "feel") and rest.starts("an?|the|like")
    ):
        return []
    sure = recurring or verb in ("work", "live", "speak", "teach", "study", "run", "learn")
    return [statement if sure else replace(statement, footing=Footing.NO_REQUEST, confidence=0.7)]


def _identity(statement: Statement, rest: Phrase) -> list[Statement]:
    rest = rest.without(
        r"(?:(?:now|also|still|not|no longer|very|quite|\S+ly) )*(?:now|also|still|not|longer|very|quite|\S+ly)"
    )
    if rest.match(r"\d{1,3}(?: years? old)?") is not None:
        return [replace(statement, attribute="age")]
    if rest.starts("an?|the (?:\\S+ ){1,3}(?:of|at|for)|someone who") and not rest.starts(
        r"a (?:bit|little|lot|tad)"
    ):
        firm = rest.cut("at")[2].before(NOUN_END)
        relations = (
            ((USER, "works_at", firm.text),) if firm.is_name and not statement.negated else ()
        )
        return [replace(statement, value=rest.text, relations=relations)]
    lasting = rest.starts(_TRAIT) or (rest.is_name and not rest.text.isupper())
    return [replace(statement, value=rest.text)] if lasting else []


def _own_detail(clause: Clause) -> list[Statement]:
    """ "My time zone is CET": an attribute that has one value at a time."""
    found = clause.subject.match(r"(?:my|our) (?:new |current )?(?P<it>\S+(?: \S+){0,2})")
    value = bare(clause.rest).without("now|still|actually")
    if (
        not found
        or clause.verb != "be"
        or clause.past
        or clause.mood is not Mood.PLAIN
        or not value
    ):
        return []
    personal = found["it"].has(rf"{_OWN_DETAILS}$") and not found["it"].has("'s")
    if not personal and not (value.is_name or (value.starts("an?") and value[1:2].is_name)):
        return []
    return [
        stated(
            clause,
            Category.FACT,
            "a fact about the user",
            attribute=None if found["it"].last in ("goal", "hobby", "dream") else found["it"].low,
            value=value.text,
            negated=clause.negated,
            footing=Footing.NOTHING if personal else Footing.NO_REQUEST,
            relations=((USER, "alias", value.text),) if found["it"].low == "name" else (),
        )
    ]


def aside_on_self(clause: Clause) -> list[Statement]:
    """What a question lets slip: "As a nurse, …", "… since I don't drink"."""
    role = clause.lead.match(r"(?:as|being) (?P<it>an? [^,]+|someone [^,]+)(?: ,)?")
    if not role or role["it"].has(
        r"an? (?:result|rule|start|test|reminder|follow-up|next|first|example|\S+ of)"
    ):
        return []
    category = Category.CONSTRAINT if role["it"].has(_CONDITION) else Category.FACT
    words = role["it"].text
    return [
        Statement(
            quote=words,
            text=f"I am {words}",
            category=category,
            value=words,
            reason="a fact about the user",
        )
    ]
