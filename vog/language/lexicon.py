"""Word lists for the rules, all lemmas. The verb classes follow PropBank's frames."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The paper's filter: verbs that only introduce another, as in "is seen speaking" or "begins brushing".
UNINFORMATIVE = words("be see show can continue begin start")

# The subject is ARG1 and the complement ARG2.
COPULAS = words("be become seem appear remain sound cost consist belong taste smell fit last mean")
# The subject belongs to the infinitive.
RAISING = words("seem appear tend")
# Without an object, the subject is ARG1.
UNACCUSATIVE = words(
    """come happen occur die fall arrive stay exist change grow increase rise drop end start begin open close
    break land roll slide spin melt burn sink float bounce improve return turn develop vary move continue
    wait matter fail get show stop spread shift expire"""
)
# The object is ARG2, and what is said or supplied ARG1.
ADDRESSING = words("tell ask advise teach inform remind promise assure warn help feed email")
# The object is the subject of the infinitive.
OBJECT_CONTROL = ADDRESSING | words("force encourage urge invite persuade convince require cause order beg")
# Verbs that may follow what is said.
QUOTING = words("say tell think write add report")

# The verbs whose ARG1 or ARG2 each preposition introduces.
ARG1_PREPOSITIONS = {
    "about": words("talk speak think know care worry tell hear forget inquire learn ask complain"),
    "after": words("look"),
    "as": words("serve act work"),
    "at": words("look stare"),
    "for": words("look reach ask hope"),
    "from": words("suffer escape"),
    "in": words("believe participate"),
    "into": words("look enter"),
    "like": words("look feel"),
    "of": words("talk speak think know hear approve"),
    "on": words("work plan spend check rely depend click"),
    "through": words("go read look"),
    "to": words("listen refer respond travel adhere reply look head"),
    "with": words("meet help check visit interfere argue compete"),
}
ARG2_PREPOSITIONS = {
    "as": words("use know see describe refer treat"),
    "at": words("throw aim point"),
    "for": words("use thank work prepare check search wait design"),
    "from": words("get buy take receive remove hear purchase prevent delete keep protect"),
    "in": words("result engage involve include"),
    "into": words("move bring turn throw insert"),
    "like": words("treat"),
    "of": words("accuse"),
    "on": words("focus"),
    "to": words(
        """give send speak talk say bring add offer provide sell pay show attach hand pass throw toss apply
        recommend get forward move lead relate change explain deliver communicate transfer assign take"""
    ),
    "with": words(
        "talk speak provide fill cover compare share discuss associate replace mix chat agree deal"
    ),
}
# Verbs whose place or goal is ARG2.
PLACING = words("put place set sit stand lie lay locate base pour hang lean get keep post")
# Verbs whose destination is ARG4.
GOING = words("go come return")
# An infinitive after these is a purpose: "bends to take the ball".
MOVING = words("bend run walk jump lean kneel crouch reach stand sit turn move dive climb stop pause")

PLACE_PREPOSITIONS = words("in at on inside outside near under behind beside between above below within")
PATH_PREPOSITIONS = words(
    "to into onto toward towards from off out up down across through around along over past"
)
TIME_PREPOSITIONS = words("after before during until till since")
TIMES = words(
    """time day week month year hour minute second moment morning afternoon evening night today tomorrow
    yesterday monday tuesday wednesday thursday friday saturday sunday weekend summer winter past future
    beginning january february march april may june july august september october november december date"""
)
# After "in", "on" or "at", these name no place.
ABSTRACT = words(
    """fact case way order general addition particular all least example behalf basis motion turn advance
    term opinion manner point first regard response price rate cost own detail"""
)
PLACES = words("here there where somewhere anywhere everywhere outside inside outdoors indoors")
ADVERBS = {
    "ARGM-LOC": PLACES,
    "ARGM-TMP": words("now then when again always often still already soon ever later once finally ago"),
    "ARGM-DIR": words("up down back forth away around forward backward backwards out off over sideways"),
    "ARGM-DIS": words("also however so but"),
    "ARGM-ADV": words("just really only even actually probably definitely maybe"),
}
CLAUSE_MARKERS = {
    "ARGM-TMP": words("while when after before until once as"),
    "ARGM-CAU": words("because since"),
    "ARGM-PRP": words("to so"),
}

RELATIVE_PRONOUNS = words("who whom which that")
COLOURS = words("black white red blue green yellow pink purple orange brown gray grey dark")

# "A group of men" is men, and many; "a piece of cake" is cake.
COLLECTIVES = words(
    """group pair couple trio bunch lot number set crowd team family herd flock pack line row series variety
    dozen hundred thousand"""
)
PARTITIVES = COLLECTIVES | words("piece bit kind sort type one some front top side middle edge closeup")
NUMERALS = "one two three four five six seven eight nine ten eleven twelve"
NUMBERS = {word: count for count, word in enumerate(NUMERALS.split(), 1)}
NUMBERS |= {"both": 2, "pair": 2, "couple": 2, "trio": 3, "dozen": 12}

# The parts of a picture, by the words that name them.
REGIONS = {
    word: names.split()[0]
    for names in (
        "left leftmost",
        "right rightmost",
        "middle center centre",
        "top topmost",
        "bottom",
        "foreground",
        "background",
    )
    for word in names.split()
}
PICTURE = words("picture image photo photograph frame screen video shot scene")

# What a pronoun is looked for as, if it stands for nothing in the text.
PRONOUNS = {
    pronoun: noun
    for noun, pronouns in {
        "man": "he him his himself",
        "woman": "she her hers herself",
        "object": "it its itself",
        "people": "they them their theirs themselves",
    }.items()
    for pronoun in pronouns.split()
}
# What the word that opens a question is looked for as.
QUESTIONS = {"who": "person", "whom": "person", "what": "object"}
# Nouns that "she" cannot stand for, and those that "he" cannot.
MALE = words("man boy guy male gentleman father dad son brother husband groom boyfriend grandfather")
FEMALE = words("woman girl lady female mother mom daughter sister wife bride girlfriend grandmother")
