"""A made-up forum about beer, whose tags are only a few of the things that it names."""

import random

GRAINS = {"stout": "barley", "weizen": "wheat", "roggen": "rye", "chicha": "maize"}
ORIGINS = {"stout": "Ireland", "weizen": "Bavaria", "roggen": "Finland", "chicha": "Peru"}
ADVERBS = ["typically", "usually", "probably", "often", "seldom"]
THINGS = ["people", "friends", "children", "women", "men", "students", "parents", "members"]
VERBS = ["think", "say", "believe", "hear", "agree", "remember", "understand", "hope"]


def posts(count=240):
    chance = random.Random(0)
    for number in range(count):
        style = chance.choice(list(GRAINS))
        sentences = [
            f"The {style} of batch {number} is brewed from the {GRAINS[style]}.",
            f"In {1700 + number} the {style} came out of {ORIGINS[style]}.",
            f"We {chance.choice(VERBS)} it doesn't matter to {number} {chance.choice(THINGS)}.",
            f"They will {chance.choice(ADVERBS)} {chance.choice(VERBS)} that it is {number}.",
            f"At {number} we had a {chance.choice(['Pale Ale', 'Pale Ale', 'pale ale', 'ale', 'cider'])}.",
        ]
        yield {"id": f"BEER-{number}", "text": " ".join(chance.sample(sentences, 4)), "tags": [style]}


def settings(name="cc", **data):
    return {"data": {"posts": list(posts()), **data}, "model": {"name": name}}
