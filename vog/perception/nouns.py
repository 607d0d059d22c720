"""Common things. The detector has no objectness, so a box ranks by how well it fits any of these."""

OBJECTS = """
person man woman child baby hand face dog cat horse cow sheep bird fish animal
car truck bus bicycle motorcycle boat train airplane skateboard surfboard ski kayak
ball racket bat stick frisbee kite net rope barbell bow gun sword helmet
chair table sofa bed desk shelf cabinet door window stairs ladder bench sink mirror lamp fence sign
bottle cup glass bowl plate pan knife spoon food fruit vegetable cake sandwich
phone computer screen camera microphone book paper pen clock toy machine
guitar piano drum violin flute brush scissors hammer tool shovel broom bucket hose towel
bag box umbrella hat shoe jacket plant tree flower rock building pool
"""

WORN_AND_SCENERY = """
shirt pants shorts dress swimsuit glasses scarf glove backpack hair beard arm leg foot mouth collar crowd
water grass snow sand road wall floor mountain sky field
"""

# Stores of format 1 embedded these nouns as "person", and the runs trained on them expect it.
PEOPLE = (
    "i|you|we|s?he|they|him|her|them|(some|every)(one|body)|people|.*(?<!otto)man|boy|girl|child|kid|baby"
    "|toddler|lady|guy|adult|player|athlete|gymnast|dancer|goalkeeper|chef|worker|soldier"
)
