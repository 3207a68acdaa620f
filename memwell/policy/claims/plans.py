"""Projects, their deadlines, decisions and limits, and dated events."""

from __future__ import annotations

from dataclasses import replace

from memwell.policy.claims import lexicon as lex
from memwell.policy.claims.claim import USER, Footing, Statement
from memwell.policy.claims.cues import (
    ARTICLE,
    NOUN_END,
    RECURRING,
    Setting,
    bare,
    choice,
    dated,
    points_at_context,
    scopes,
    stated,
)
from memwell.policy.claims.families import options_in
from memwell.policy.claims.grammar import Clause, Mood, parse
from memwell.policy.claims.lexicon import Form, either
from memwell.policy.claims.phrase import Phrase
from memwell.records import Category

_UNDERTAKING = either(lex.UNDERTAKINGS)
_SUSTAINED = lex.words(
    """build rebuild develop create make design redesign write rewrite produce direct edit cut shoot
    film record compose launch open start plan organize organise arrange coordinate prepare run lead
    manage handle cater renovate restore migrate implement draft translate research represent defend
    work put set roll train study"""
)
_FLEETING = lex.words(
    """look try wonder get have go come feel use ask think consider eat drink watch read listen see
    wait hope face experience encounter receive seek search say tell talk play wear sit stand take
    miss struggle leave send give call meet visit buy enjoy love follow be keep add pay"""
)
_SMALL_THINGS = either(
    """email e-mail message letter reply text post tweet comment sentence paragraph function method
    class query loop command test list dinner lunch breakfast mistake error problem issue exception
    question note joke bit lot"""
)
_DEADLINE = r"deadlines?|cut-?off(?: date)?|(?:due|target|delivery|launch|completion|end|ship) date"
_MILESTONE = r"launch|release|go-live|delivery|handover|hand-?in|submission|opening|premiere"
_CHOOSING = lex.words("choose pick select adopt")
_SWITCHING = lex.words("switch swap migrate change move")
_IN_GENERAL = (
    r"in general|everywhere|for everything|by default|(?:all|every)(?: \S+){0,2} \S+s?$|as my"
)
_ONLY_HERE = (
    rf"(?:(?:just|only) (?:for|on|in|applies to)|specific to) (?:this|that|the|my)"
    rf"|(?:for|on) (?:this|that) (?:{_UNDERTAKING}|one) only|an? (?:one-off|exception)"
)


def project(clause: Clause, setting: Setting) -> list[Statement]:
    """Sustained work on something new to the conversation: "I'm restoring a barn"."""
    if named := clause.whole.match(r"(?:it|the \S+) is (?:called|named|titled) (?P<name>.+)"):
        name = named["name"].text.strip("\"“”'‘’")
        return [
            stated(
                clause,
                Category.PROJECT,
                "a project's name",
                attribute="name",
                value=name,
                footing=Footing.PROJECT,
            )
        ]
    found = _undertaken(clause)
    if found is None or clause.negated or points_at_context(found[0].without("this")):
        return []
    thing, footing = found
    when, thing = dated(bare(thing), setting.now)
    noun = (
        thing.without(r"(?:on|for|up|out|together)").without(ARTICLE).without("new|own|brand new")
    )
    head = noun.before(rf"{NOUN_END}|called|named|titled")
    brief = when is not None and (when.end - setting.now).days < 2
    if not head or head.has(rf"{_SMALL_THINGS}s?$") or brief or clause.whole.has(RECURRING):
        return []
    called = noun.cut("called|named|titled")[2].before(NOUN_END).text.strip("\"“”'‘’")
    if all(word in lex.UNDERTAKINGS for word in head.words) or head.is_name:
        head = noun.before(r"that|which|who|where|to|[,;:(-]")[:7]
    name = called or head.text
    statement = stated(
        clause,
        Category.PROJECT,
        "a project",
        value=name,
        purpose=noun.text,
        footing=footing,
        relations=((USER, "works_on", name),),
    )
    if when is None:
        return [statement]
    due = stated(clause, Category.DEADLINE, "a deadline", due=when.due, scopes=(name,))
    return [statement, replace(due, footing=Footing.PROJECT)]


def _undertaken(clause: Clause) -> tuple[Phrase, Footing] | None:
    rest, verb = clause.rest, clause.verb
    mine = rf"(?:my|our) (?:(?:new|current|next|latest|main|big|side) )+{_UNDERTAKING}|(?:my|our) project"
    if verb == "be" and clause.subject.match(mine) and rest.starts(r"an?|the|to|\S+ing"):
        return rest.without(r"to \S+|\S+ing(?= an? | the )"), Footing.NOTHING
    if labelled := clause.whole.match(r"(?:new |current )project [:-] (?P<it>.+)"):
        return labelled["it"], Footing.NOTHING
    if not clause.by_speaker or clause.mood not in (Mood.PLAIN, Mood.WILL, Mood.DECIDED):
        return None
    charge = r"(?:in charge of|responsible for|in the middle of|(?:hired|asked|booked|commissioned) to \S+)"
    if verb == "be":
        return (
            (given["it"], Footing.NOTHING)
            if (given := rest.match(rf"{charge} (?P<it>.+)"))
            else None
        )
    if verb in ("start", "begin", "take", "kick", "land") and clause.completed:
        inner = rest.without(r"(?:work(?:ing)? )?on|off|\S+ing|to \S+")
        return (inner, Footing.NOTHING) if inner.starts(r"an?|my (?:own|first)") else None
    ongoing = clause.form is Form.ING and not clause.past
    if not ongoing and not (clause.mood is not Mood.PLAIN and verb in _SUSTAINED):
        return None
    thing = rest.without("on|for|up|out|together") if verb in _SUSTAINED else rest
    new = thing.starts(r"an?|my|our (?:\S+ )?(?:new|own|first)") or thing[:1].is_name
    if thing.starts("the|our|this") and ongoing:
        head = thing[1:].before(NOUN_END)
        new = head.has(rf"{_UNDERTAKING}|new") or head[:1].is_name or verb not in _TASK_LIKE
    if not new or verb in _FLEETING or (verb == "work" and rest.first != "on"):
        return None
    return thing, Footing.NOTHING if verb in _SUSTAINED and ongoing else Footing.NO_REQUEST


_TASK_LIKE = frozenset().union(*lex.ACHIEVING, {"work", "start", "edit", "cut", "record"}) - {
    "organize",
    "organise",
}


def deadline(clause: Clause, setting: Setting) -> list[Statement]:
    """A date by which a project, or one stage of it, has to be done."""
    when, head = dated(clause.whole, setting.now)
    if (
        when is None
        or clause.negated
        or (clause.past and clause.verb == "be" and not clause.rest.has("to"))
    ):
        return []
    body = head[len(clause.lead) :] or clause.rest
    before, word, after = body.cut(_DEADLINE)
    if not word and not clause.by_speaker:
        before, word, after = clause.subject.cut(rf"(?:{_MILESTONE})(?: day)?(?= for| of|$)")
    if not word and clause.rest.has(_DEADLINE):
        before, word, after = clause.rest.cut(_DEADLINE)
    if word:
        stage = (
            before.split(rf"{ARTICLE}|{either(lex.SPEAKER)}")[-1:]
            if before.last not in lex.DETERMINERS
            else []
        )
        owner = after.without("for|of|to").before(
            rf"{NOUN_END}|{either(lex.AUXILIARIES)}|moved|got|'s"
        )
        parts = [*stage, owner] if after.starts("for|of") else stage
        value = " ".join(part.text for part in parts)
    elif _delivers(clause, head):
        value = ""
    else:
        return []
    about = (*scopes(clause), value) if value else scopes(clause)
    return [
        stated(clause, Category.DEADLINE, "a deadline", due=when.due, value=value, scopes=about)
    ]


def _delivers(clause: Clause, head: Phrase) -> bool:
    """ "We launch on 3 May", "I have until Friday", "It's due in March"."""
    finishing = r"(?:launch|ship|release|deliver|finish|submit|open)(?:e?s|ing)?|go(?:es|ing)? live|be (?:done|ready|live|finished|delivered)"
    if clause.by_speaker:
        return head.has(rf"(?:{finishing})(?: it| everything)?$") or clause.predicate.starts(
            "have (?:got )?(?:until|till)"
        )
    whole_thing = clause.subject.match(
        rf"it|everything|this|the (?:whole )?(?:thing|{_UNDERTAKING})"
    )
    return bool(whole_thing) and (clause.rest.starts("due") or head.has(rf"(?:{finishing})$"))


def decision(clause: Clause, setting: Setting) -> list[Statement]:
    """A choice that has been made, or a note that one holds for one project only."""
    if clause.whole.has(_ONLY_HERE) and (
        clause.verb in ("be", "apply", "") or points_at_context(clause.rest)
    ):
        return [
            stated(
                clause,
                Category.DECISION,
                "limits a decision to its project",
                confines=True,
                footing=Footing.RECORD,
            )
        ]
    if clause.whole[len(clause.lead) :].starts("let us"):
        clause = replace(
            parse(clause.rest[1:]),
            whole=clause.whole,
            lead=clause.lead,
            subject=clause.rest[:1],
            mood=Mood.WILL,
        )
    elif not clause.by_speaker:
        return _decided_of_project(clause)
    found = _chosen(clause)
    if found is None:
        return []
    chosen, footing = found
    parts = choice(clause, chosen)
    if not parts["value"] or points_at_context(Phrase(parts["value"])):
        return []
    if replacing := (
        clause.verb in ("replace", "swap")
        and bare(chosen).match(r"(?P<old>.+?) (?:with|for) (?P<new>.+)")
    ):
        parts = choice(clause, replacing["new"]) | {"replaces": replacing["old"].text}
    general = clause.whole.has(_IN_GENERAL) and not scopes(clause)
    switched = clause.verb in _SWITCHING or clause.verb == "replace"
    statement = stated(
        clause,
        Category.PREFERENCE if general else Category.DECISION,
        "a change of preference" if general else "a decision",
        negated=clause.negated or clause.rest.starts("against") or clause.verb in ("drop", "ditch"),
        exclusive=True,
        footing=footing,
        **parts,
    )
    tool = Phrase(statement.value).is_name and not statement.negated
    return [
        replace(
            statement,
            change=statement.change or switched,
            relations=((USER, "uses", statement.value),) if tool else (),
        )
    ]


def _chosen(clause: Clause) -> tuple[Phrase, Footing] | None:
    verb, rest, mood = clause.verb, clause.rest, clause.mood
    if mood in (Mood.MIGHT, Mood.WOULD, Mood.CAN, Mood.FORMER, Mood.WANT, Mood.HABIT):
        return None
    settled = not clause.present or mood in (Mood.WILL, Mood.DECIDED)
    takes = {"go": "with|for(?! an? )", "stick": "with|to", "stay": "with", "settle": "on", "land": "on",
             "opt": "for", "decide": "on|against|that|we|i", "agree": "on", "commit": "to",
             "standardize": "on", "standardise": "on"}  # fmt: skip
    if settled and verb in takes and rest.starts(takes[verb]):
        undecided = clause.negated and verb in ("decide", "settle", "agree")
        people = rest[1:].starts(rf"(?:my|some) (?:\S+ )?{either(lex.PEOPLE)}s?")
        return None if undecided or people else (rest.without(takes[verb]), Footing.NOTHING)
    if settled and verb in _CHOOSING and not rest.starts("up|out"):
        plain = verb == "choose" or rest[:1].is_name or bool(options_in(rest.text))
        return (rest, Footing.NOTHING if plain else Footing.PROJECT) if not clause.negated else None
    if settled and verb in _SWITCHING | {"replace"} and rest.has("to|with|for"):
        if verb in ("switch", "migrate") or options_in(rest.text):
            return (
                rest if rest.has("from") or verb in ("replace", "swap") else rest.cut("to")[2]
            ), Footing.NOTHING
    if mood is Mood.DECIDED:
        light = verb in ("use", "drop", "ditch") or options_in(rest.text)
        return (rest if light else clause.predicate.cut("to")[2]), Footing.NOTHING
    if verb == "use" and not clause.past and not clause.adverbs & lex.HABIT_ADVERBS:
        if mood is Mood.WILL or clause.subject.low == "we" or scopes(clause):
            return rest, Footing.PROJECT
    if mood is Mood.WILL or clause.form is Form.ING:
        if options_in(rest.text) and clause.lead.starts("for|on") and scopes(clause):
            return rest, Footing.PROJECT
    return None


def _decided_of_project(clause: Clause) -> list[Statement]:
    """ "The site will run on Django", "Decision: oak floors"."""
    body = clause.whole[len(clause.lead) :]
    told = body.match(
        r"(?:(?:the|my|our|final) )*(?:decision|choice|verdict) (?:is|was|:) (?P<it>.+)"
    )
    if told:
        return [
            stated(
                clause,
                Category.DECISION,
                "a decision",
                exclusive=True,
                **choice(clause, told["it"]),
            )
        ]
    uses = clause.predicate.match(
        r".*?(?:uses?|using|runs? on|(?:built|based|written|done|made) (?:on|in|with)) (?P<it>.+)"
    )
    if clause.imperative:
        if clause.verb != "use" or not scopes(clause):
            return []
    elif not uses or clause.past or clause.mood not in (Mood.PLAIN, Mood.WILL):
        return []
    subject = clause.subject
    if (
        subject and not (subject.starts("it|the|this|my|our|project") or subject.is_name)
    ) or subject.has(either(lex.PEOPLE)):
        return []
    parts = choice(clause, uses["it"] if uses else clause.rest)
    named = subject.has(_UNDERTAKING)
    return [
        stated(
            clause,
            Category.DECISION,
            "a decision",
            exclusive=True,
            negated=clause.negated,
            footing=Footing.PROJECT,
            scopes=(*scopes(clause), subject.text),
            project=subject.text if named or subject.is_name else None,
            **parts,
        )
    ]


def requirement(clause: Clause, setting: Setting) -> list[Statement]:
    """A project's limits and aim: "The budget is $4,000", "It must work offline"."""
    subject = clause.subject
    if clause.past or not subject.starts(r"it|the|our|my|all|every\S*|no|we|budget"):
        return []
    if clause.verb == "be" and (
        limit := subject.match(r".*?(?P<it>budget|limit|cap|ceiling|maximum)(?: .*)?")
    ):
        footing = Footing.NO_REQUEST if subject.first == "my" else Footing.PROJECT
        return [
            stated(
                clause,
                Category.CONSTRAINT,
                "a limit",
                attribute=limit["it"].low,
                value=bare(clause.rest).text,
                footing=footing,
            )
        ]
    if clause.verb == "be" and subject.has("goal|objective|aim|purpose") and subject.first != "my":
        return [
            stated(
                clause,
                Category.FACT,
                "a project's aim",
                attribute="goal",
                value=clause.rest.text,
                footing=Footing.PROJECT,
            )
        ]
    barred = clause.negated and clause.mood in (Mood.CAN, Mood.MUST)
    if subject.low == "we" and not (
        barred and clause.verb in ("use", "spend", "go", "exceed", "serve", "store", "share")
    ):
        return []
    if (
        barred or clause.predicate.starts("must|has to|have to|needs? to")
    ) and not points_at_context(clause.rest):
        return [
            stated(
                clause,
                Category.CONSTRAINT,
                "a project's requirement",
                value=clause.text,
                footing=Footing.PROJECT,
                confidence=0.8,
            )
        ]
    return []


def event(clause: Clause, setting: Setting) -> list[Statement]:
    """Something that takes place on a coming date, and is of no use after it."""
    when, head = dated(clause.whole, setting.now)
    moved = clause.predicate.has(
        r"(?:moved|postponed|rescheduled|pushed|shifted|brought)(?: \S+){0,3} to"
    )
    if (
        when is None
        or (clause.imperative and clause.rest.has(r"\S+ \S+ \S+|me|the"))
        or clause.whole.has("birthday|anniversary|born")
    ):
        return []
    if (
        (clause.past or (clause.perfect and clause.verb != "get"))
        and not moved
        and clause.verb != "get"
    ):
        return []
    if clause.mood in (Mood.WANT, Mood.WOULD, Mood.FORMER) or clause.verb in (
        "need",
        "want",
        "wonder",
    ):
        return []
    what = (
        dated(clause.rest, setting.now)[1]
        if clause.by_speaker or clause.subject.low == "there"
        else clause.subject
    )
    if not clause.verb or clause.imperative:
        what = head.before("at")
        if not 0 < len(what) <= 4 or len(clause.whole) > 10:
            return []
    elif not clause.by_speaker and not clause.subject.starts("my|our|the|there") and not moved:
        return []
    elif clause.by_speaker and clause.verb not in ("have", "get", "be", "go", "do") and not moved:
        what = dated(clause.predicate, setting.now)[1]
    definite = not clause.by_speaker and clause.subject.first in ("my", "our", "the")
    statement = stated(
        clause,
        Category.EVENT,
        "temporary: it expires after its date",
        value=what.text,
        due=when.due,
        negated=clause.negated,
    )
    return [
        replace(
            statement,
            change=statement.change or moved or definite,
            scopes=(*statement.scopes, what.text) if definite else statement.scopes,
        )
    ]
