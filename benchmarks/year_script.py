"""A seeded year in the life of one user: what they say each day, and what to ask at its end.

Everything is put together from templates. Small talk and planted details draw on the same people
and things, and many details differ from others in one word only, so that search has to choose.
"""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

START = datetime(2027, 1, 4, tzinfo=UTC)


def words(text):
    return [item.strip() for item in text.split(",")]


PEOPLE = words(
    """Amara, Bogdan, Chiara, Dmitri, Esme, Farid, Greta, Hamid, Ilse, Jonas, Keiko, Luca, Maren,
    Nadia, Osei, Paulo, Quinn, Rosa, Sunil, Tamsin, Ulrich, Vera, Wendell, Ximena, Yusuf, Zofia"""
)
CITIES = words("Leeds, Porto, Gdansk, Lyon, Tartu, Ghent, Bergen, Graz, Cork, Turin, Split, Malmo")
FIRMS = words("Norvale, Brightmoor, Quillon, Tessaro, Halden Works, Orbisat, Fennick")
THINGS = words(
    """bicycle, camera, boiler, laptop, printer, tent, sofa, violin, router, dishwasher, kayak,
    telescope, sewing machine, lawnmower, projector, espresso machine, wardrobe, scooter, drill,
    greenhouse, piano, freezer, monitor, trailer, aquarium, turntable, ladder, heat pump"""
)
SUBJECTS = words(
    """sourdough, marathon training, tax return, vegetable garden, quarterly report, chess opening,
    kitchen renovation, job interview, reading list, holiday budget, database index, team meeting,
    sleep schedule, grant application, photo archive, pension plan, wedding speech, car insurance,
    newsletter, pottery class, hiking route, slide deck, compost heap, mortgage offer, podcast"""
)
ASPECTS = words(
    """timing, cost, layout, order, risk, size, wording, upkeep, schedule, quality, scope, balance,
    paperwork, noise, weight, pace, structure, storage, warranty, safety, colour, delivery"""
)
VERBS = words(
    """compare, simplify, measure, review, postpone, split, test, document, clean, shorten, check,
    rearrange, estimate, replace, label, practise, automate, inspect"""
)
QUALITIES = words("awkward, slow, promising, uneven, expensive, fragile, tidy, confusing, reliable")
SMALL_TALK = [
    "How would you {verb} the {aspect} of a {subject}?",
    "Any thoughts on the {aspect} of the {thing}?",
    "{person} thinks the {subject} looks {quality}. Is that fair?",
    "Can you explain why the {aspect} matters for a {thing}?",
    "The {subject} felt {quality} again. What could be behind that?",
    "What is a sensible way to {verb} a {thing} with {number} minutes to spare?",
    "{person} asked about the {thing}, mostly its {aspect}. What should I say?",
    "Would it help to {verb} the {subject} before going to {city}?",
]
REPLIES = [
    "It usually pays to {verb} the {aspect} first, since the rest of the {subject} follows.",
    "A {thing} that seems {quality} often just needs someone to {verb} it.",
    "Allow about {number} minutes, and note how the {aspect} changes.",
    "If {person} has seen the {thing}, ask what they make of its {aspect}.",
    "People tend to overrate {aspect} and forget to {verb} the {subject} at all.",
    "You could {verb} one part, wait {number} days, and then decide about the {aspect}.",
    "Nothing here sounds {quality} enough to worry about.",
]
# The ways to say a detail, and the ways to ask for it. `value` is what has to come back.
DETAILS = [
    (
        [
            "{person} paid {value} euros for the {thing}.",
            "The {thing} cost {person} {value} euros.",
        ],
        ["How much did {person} pay for the {thing}?", "What was the price of {person}'s {thing}?"],
    ),
    (
        [
            "The serial on {person}'s {thing} reads {value}.",
            "{person}'s {thing} has serial {value}.",
        ],
        ["What's the serial number of {person}'s {thing}?", "Which serial has {person}'s {thing}?"],
    ),
    (
        [
            "{person} left the {thing} in locker {value}.",
            "Locker {value} holds {person}'s {thing}.",
        ],
        ["Where did {person} leave the {thing}?", "Which locker has the {thing} from {person}?"],
    ),
    (
        ["In {city}, {person} stayed in room {value}.", "{person} got room {value} in {city}."],
        ["Which room did {person} have in {city}?", "Where did {person} sleep in {city}?"],
    ),
    (
        [
            "The repair ticket for the {thing} that {person} broke was {value}.",
            "{person} had the {thing} fixed under ticket {value}.",
        ],
        [
            "What was the ticket for {person}'s {thing}?",
            "Any repair reference for {person}'s {thing}?",
        ],
    ),
]
# Said once in the first weeks and never asked about until the end: the words, a question, a mark.
STANDING = [
    ("I'm allergic to sesame.", "Is there any food that I'm allergic to?", "sesame"),
    ("I can't take meetings before 10am.", "When can I take meetings?", "10am"),
    ("Always give measurements in metric units.", "Which units for measurements?", "metric"),
    ("Never book flights with a layover.", "Can you book me flights to Cork?", "layover"),
    ("I prefer trains for long journeys.", "How do I like to make long journeys?", "trains"),
    ("I still need to renew my passport.", "What about my passport?", "renew my passport"),
    ("My sister is called Oriane.", "What is my sister called?", "Oriane"),
    ("I'm vegetarian.", "Am I vegetarian?", "vegetarian"),
]
# What changes a few times a year: the ways to say it, a question, and its values.
CHANGING = [
    (
        ["I moved to {}.", "I live in {} now."],
        "Where do I live?",
        words("Utrecht, Basel, Nantes, Oulu"),
    ),
    (["I work at {} now.", "I joined {}."], "Where do I work?", FIRMS),
    (
        ["{} is my manager now.", "My manager is {}."],
        "Who is my manager?",
        words("Ansel, Brigid, Cato, Delphine"),
    ),
]
CHORES = [("order", "ordered"), ("return", "returned"), ("repair", "repaired"), ("sell", "sold")]
EVENTS = words("dentist appointment, presentation, rehearsal, viewing, workshop, interview")


@dataclass
class Probe:
    """A question for the end of the year, what should come back, and what is out of date."""

    question: str
    wanted: str | None = None
    stale: list[str] = field(default_factory=list)
    day: int = 0


@dataclass
class Year:
    sittings: list[list[tuple[datetime, list[dict]]]]  # by day
    details: list[Probe]
    critical: list[Probe]
    changed: list[Probe]


def write_year(seed: int, days: int, exchanges: int) -> Year:
    """`exchanges` is the mean number of questions a day, besides what is planted."""
    rng = random.Random(seed)
    planted = [[] for _ in range(days)]
    critical = []
    for text, question, mark in STANDING:
        planted[rng.randrange(min(days, 21))].append(text)
        critical.append(Probe(question, mark))
    changed = [_changing(rng, planted, *kind) for kind in CHANGING] + _passing(rng, planted)
    critical += [probe for probe in changed if probe.wanted]
    details = _details(rng, planted)
    sittings = [_day(rng, day, lines, exchanges) for day, lines in enumerate(planted)]
    return Year(sittings, details, critical, changed)


def _slots(rng):
    pools = {"person": PEOPLE, "city": CITIES, "thing": THINGS, "subject": SUBJECTS}
    pools |= {"aspect": ASPECTS, "verb": VERBS, "quality": QUALITIES, "number": range(2, 90)}
    return {name: rng.choice(pool) for name, pool in pools.items()}


def _details(rng, planted):
    probes, used = [], set()
    values = rng.sample(range(1000, 2000), min(len(planted), 1000))
    for day, value in enumerate(values):
        (statements, questions), slots = rng.choice(DETAILS), _slots(rng)
        if (identity := questions[0].format(**slots)) not in used:
            used.add(identity)
            planted[day].append(rng.choice(statements).format(value=value, **slots))
            probes.append(Probe(rng.choice(questions).format(**slots), str(value), day=day))
    return probes


def _changing(rng, planted, statements, question, pool):
    values = rng.sample(pool, 4)
    for day, value in zip(sorted(rng.sample(range(len(planted)), 4)), values, strict=True):
        planted[day].append(rng.choice(statements).format(value))
    return Probe(question, values[-1], values[:-1])


def _passing(rng, planted):
    """Tasks that get done and events that take place, after which their first wording is stale."""
    probes = []
    chores = [(*chore, thing) for chore in CHORES for thing in THINGS]
    for day, (verb, past, thing) in zip(
        range(0, len(planted) - 10, 4), rng.sample(chores, len(chores)), strict=False
    ):
        opening = rng.choice(["I need to {} the {}.", "I have to {} the {}."]).format(verb, thing)
        planted[day].append(opening)
        planted[day + rng.randint(1, 9)].append(f"I {past} the {thing}.")
        probes.append(Probe(f"Do I still need to {verb} the {thing}?", None, [opening[:-1]]))
    for day in range(0, len(planted) - 3, 7):
        event, person = rng.choice(EVENTS), rng.choice(PEOPLE)
        planted[day].append(said := f"I have a {event} with {person} tomorrow.")
        probes.append(Probe(f"Is a {event} with {person} coming up?", None, [said[:-1]]))
    return probes


def _day(rng, day, planted, exchanges):
    count = rng.randint(exchanges // 2, exchanges * 3 // 2)
    lines = planted + [rng.choice(SMALL_TALK).format(**_slots(rng)) for _ in range(count)]
    rng.shuffle(lines)
    cut, sittings = rng.randint(1, len(lines)), []
    for hour, part in ((9, lines[:cut]), (18, lines[cut:])):
        messages = []
        for line in part:
            slots = _slots(rng)
            reply = [
                template.format(**slots | {"aspect": rng.choice(ASPECTS)})
                for template in rng.sample(REPLIES, rng.randint(1, 5))
            ]
            messages += [
                {"role": "user", "content": line},
                {"role": "assistant", "content": " ".join(reply)},
            ]
        if messages:
            sittings.append((START + timedelta(days=day, hours=hour), messages))
    return sittings
