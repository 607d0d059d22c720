"""Word lists for the rules, all lemmas. The verb classes follow PropBank's frames."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The paper's filter: verbs that only introduce another, as in "is seen speaking" or "begins brushing".
UNINFORMATIVE = words("be 's see show can continue begin start")

# The subject is ARG1 and the complement ARG2.
COPULAS = words("be 's become seem appear remain sound look cost include consist belong depend involve")
# Without an object, the subject is ARG1.
UNACCUSATIVE = words(
    """come go happen occur die fall arrive stay exist change grow increase rise drop end start begin open close
    break land roll slide spin melt burn sink float bounce last suck improve return turn develop fit vary"""
)
# The object is ARG2 when a clause or a second object follows.
ADDRESSING = words("tell ask advise teach inform remind promise assure warn show give send offer pay email")
# The object is the subject of the infinitive, which is ARG2.
OBJECT_CONTROL = words("force encourage urge invite persuade convince require cause order use lead get")

# The prepositions that introduce a verb's ARG1 or ARG2.
ARG1_PREPOSITIONS = {
    "look": words("at for into to after"),
    "work": words("on"),
    "wait": words("for on"),
    "talk": words("about of"),
    "speak": words("about of"),
    "think": words("about of"),
    "listen": words("to"),
    "deal": words("with"),
    "reach": words("for"),
}
ARG2_PREPOSITIONS = {
    "to": words(
        "give send speak talk say bring add offer provide sell pay show attach hand pass throw apply"
    ),
    "with": words("talk speak provide fill cover compare share"),
    "for": words("use thank"),
    "from": words("get buy take receive remove"),
    "as": words("use"),
}
# Verbs whose place or goal is ARG2.
PLACING = words("put place set sit stand lie lay locate base pour hang lean")
# Verbs whose destination is ARG4.
GOING = words("go come return")

PLACE_PREPOSITIONS = words("in at on inside outside near under behind beside between above below within")
PATH_PREPOSITIONS = words(
    "to into onto toward towards from off up down across through around along over past"
)
TIME_PREPOSITIONS = words("after before during until till since")
TIMES = words(
    """time day week month year hour minute second moment morning afternoon evening night today tomorrow yesterday
    monday tuesday wednesday thursday friday saturday sunday weekend summer winter past future end beginning"""
)
# After "in", "on" or "at", these name no place.
ABSTRACT = words("fact case way order general addition particular all least example behalf basis motion turn")
ADVERBS = {
    "ARGM-LOC": words("here there where somewhere anywhere everywhere outside inside outdoors indoors"),
    "ARGM-TMP": words(
        "now then when again always never often still already soon ever later once finally ago"
    ),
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
ACTORS = words(
    """man woman person people boy girl child kid baby lady guy player athlete he she they dog cat horse bird
    chef worker gymnast dancer goalkeeper soldier toddler"""
)
CLOTHES = words(
    """shirt tshirt top jacket coat suit dress short shorts pant pants trouser trousers jean jeans skirt hat cap
    helmet uniform jersey sweater clothe clothes clothing outfit glasses shoe shoes glove gloves vest"""
)
ING_NOUNS = words("building ceiling evening railing wedding ring king string thing wing spring")
PARTITIVES = words("group pair couple bunch lot piece number set crowd team one some front top side middle")
