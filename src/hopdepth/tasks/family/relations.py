"""Relations and their words. An edge (A, B, r) means "B is A's r", and the word takes B's gender."""

MALE, FEMALE = 0, 1

WORDS = {
    "child": ("son", "daughter"),
    "parent": ("father", "mother"),
    "spouse": ("husband", "wife"),
    "sibling": ("brother", "sister"),
    "grandchild": ("grandson", "granddaughter"),
    "grandparent": ("grandfather", "grandmother"),
    "uncle": ("uncle", "aunt"),
    "nephew": ("nephew", "niece"),
    "child-in-law": ("son-in-law", "daughter-in-law"),
    "parent-in-law": ("father-in-law", "mother-in-law"),
}
FAMILY_ANSWERS = (
    *("mother", "father", "grandfather", "grandmother", "son", "daughter", "grandson", "granddaughter"),
    *("brother", "sister", "uncle", "aunt", "nephew", "niece"),
)
RELATION = {word: relation for relation, words in WORDS.items() for word in words}
GENDER = {word: gender for words in WORDS.values() for gender, word in enumerate(words)}

_OPPOSITES = [
    ("child", "parent"),
    ("spouse", "spouse"),
    ("sibling", "sibling"),
    ("grandchild", "grandparent"),
    ("uncle", "nephew"),
    ("child-in-law", "parent-in-law"),
]
INVERSE = dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}
GENERATIONS = {
    **{"spouse": 0, "sibling": 0, "parent": 1, "uncle": 1, "parent-in-law": 1, "grandparent": 2},
    **{"child": -1, "nephew": -1, "child-in-law": -1, "grandchild": -2},
}


def spelling(word: str) -> str:
    """In lower case, and without a misspelling that CLUTRR's releases have."""
    plain = word.strip().casefold()
    return "niece" if plain == "neice" else plain
