"""The `demo` dataset: synthetic English requests, and their queries in `grammars/demo.lark`."""

import random
from functools import cache, partial

from grape_cli.data.benchmarks.base import Benchmark
from grape_cli.data.examples import Example

SPLIT_SLICES = {"train": slice(4000), "dev": slice(4000, 4200), "test": slice(4200, 4600)}

# Each table's nouns, text columns and number columns. "|" separates synonymous phrases.
TABLES = {
    "customers": ("customers|clients|buyers", "name city country", "age balance"),
    "products": ("products|items|goods", "name brand category", "price stock"),
    "orders": ("orders|purchases", "status courier city", "total quantity"),
}
COLUMN_NOUNS = {
    "name": "name|names",
    "city": "city|cities|town",
    "country": "country|countries",
    "brand": "brand|brands|maker",
    "category": "category|categories|kind",
    "status": "status|state",
    "courier": "courier|couriers|carrier",
    "age": "age|ages",
    "balance": "balance|balances|credit",
    "price": "price|prices|cost",
    "stock": "stock|inventory",
    "total": "total|value|amount",
    "quantity": "quantity|quantities|size",
}
EQUALITY_PHRASES = {
    "name": "named {}|called {}",
    "city": "in {}|located in {}",
    "country": "from {}|who come from {}",
    "brand": "made by {}|from {}",
    "category": "in the {} category|listed under {}",
    "status": "that are {}|marked as {}",
    "courier": "sent with {}|delivered by {}",
}
COMPARISONS = {
    "=": "exactly {}|equal to {}",
    "<": "under {}|below {}|less than {}",
    "<=": "at most {}|no more than {}|{} or less",
    ">": "over {}|above {}|more than {}|greater than {}",
    ">=": "at least {}|no less than {}|{} or more",
}
IDIOMS = {
    ("age", "<"): "younger than {}|under {}",
    ("age", ">"): "older than {}|over {}",
    ("price", "<"): "cheaper than {}|that cost less than {}",
    ("price", ">"): "dearer than {}|that cost more than {}",
}
# The table, column and direction that a superlative denotes.
SUPERLATIVES = {
    "oldest": ("customers", "age desc"),
    "youngest": ("customers", "age asc"),
    "cheapest": ("products", "price asc"),
    "most expensive": ("products", "price desc"),
    "biggest": ("orders", "total desc"),
    "smallest": ("orders", "total asc"),
}
AGGREGATES = {
    "sum": "sum of the|combined",
    "avg": "average|mean",
    "min": "lowest|minimum",
    "max": "highest|maximum",
}
DIRECTIONS = {
    "asc": "|, lowest first| ascending",
    "desc": ", highest first| descending| in reverse",
}
REQUEST_PREFIXES = "show|show me|list|find|get|give me|please list|I need|what are|display"
NUMBER_WORDS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "ten": 10, "twenty": 20}

Pair = tuple[str, str]


class _PairGenerator(random.Random):
    """A `Pair` is an English phrase and the query fragment that it denotes."""

    def choose_phrase(self, templates: str, *values: object) -> str:
        return self.choice(templates.split("|")).format(*values)

    def generate_syllable(self) -> str:
        onset, vowel = self.choice("bcdfghjklmnprstvwyz"), self.choice("aeiou")
        return onset + vowel + self.choose_phrase("|||n|r|s|l|k")

    def generate_string(self, is_proper_name: bool) -> str:
        """Values are pseudowords, so a model has to copy them."""
        words = [
            self.choice(["", "", "a", "e", "o", "u"])
            + "".join(self.generate_syllable() for _ in range(self.randint(1, 3)))
            for _ in range(self.choice([1, 1, 1, 2, 2, 3]) if is_proper_name else 1)
        ]
        return " ".join(words).title() if is_proper_name else words[0]

    def generate_number(self) -> str:
        integer = self.randint(1, self.choice([99, 99, 5000]))
        return str(integer) + self.choose_phrase("|||||.5|.99")

    def generate_condition(self, table: str) -> Pair:
        column = self.choice(" ".join(TABLES[table][1:]).split())
        noun, variant = self.choose_phrase(COLUMN_NOUNS[column]), self.random()
        if equality := EQUALITY_PHRASES.get(column):
            is_proper_name = column not in ("category", "status") and self.random() < 0.9
            value = self.generate_string(is_proper_name)
            value_text = f'"{value}"' if self.random() < 0.1 else value
            templates, operator = f"{equality}|{equality}|whose {noun} is {{}}", "="
            if variant < 0.15:
                templates = f"whose {noun} is not {{}}|not {self.choose_phrase(equality, '{}')}"
                operator = "!="
            elif variant < 0.3:
                templates = f"whose {noun} contains {{}}|with {{}} in the {noun}"
                operator = "contains"
            return self.choose_phrase(templates, value_text), f'{column} {operator} "{value}"'
        number = self.generate_number()
        prefix = self.choose_phrase("with {}|whose {} is|with a {} of", noun)
        if variant < 0.15:
            second_number = self.generate_number()
            phrase = self.choose_phrase("between {} and {}|from {} to {}", number, second_number)
            return f"{prefix} {phrase}", f"{column} between {number} and {second_number}"
        operator = self.choice([*COMPARISONS, "<", ">"])
        phrase = f"{prefix} {self.choose_phrase(COMPARISONS[operator], number)}"
        if (column, operator) in IDIOMS and variant < 0.7:
            phrase = self.choose_phrase(IDIOMS[column, operator], number)
        return phrase, f"{column} {operator} {number}"

    def generate_filtered_table(self, table: str) -> Pair:
        text, query = self.choose_phrase(TABLES[table][0]), table
        for index in range(self.choice([0, 1, 1, 1, 2, 2, 3])):
            keyword = self.choice(["and", "and", "or"]) if index else "where"
            phrase, condition = self.generate_condition(table)
            separator = {"where": " ", "and": self.choose_phrase(" and | "), "or": " or "}[keyword]
            text, query = f"{text}{separator}{phrase}", f"{query} {keyword} {condition}"
        return text, query

    def generate_selection(self, table: str) -> Pair:
        text, query = self.generate_filtered_table(table)
        all_columns, variant = " ".join(TABLES[table][1:]).split(), self.random()
        count = self.choice([*NUMBER_WORDS, *map(str, self.sample(range(2, 100), 7))])
        limit = f" limit {NUMBER_WORDS.get(count, count)}"
        if variant < 0.2:
            word = self.choice([word for word in SUPERLATIVES if SUPERLATIVES[word][0] == table])
            text = f"the {count} {word} {text}"
            query += f" order by {SUPERLATIVES[word][1]}{limit}"
        elif variant < 0.5:
            column, direction = self.choice(all_columns), self.choose_phrase("asc|desc")
            noun = self.choose_phrase(COLUMN_NOUNS[column])
            text += self.choose_phrase(" sorted by {}| ordered by {}|, by {}", noun)
            text += self.choose_phrase(DIRECTIONS[direction])
            query += f" order by {column} {direction}"
        else:
            text = self.choose_phrase("||all |the |all the ") + text
        if 0.4 < variant < 0.6:
            text += self.choose_phrase(", first {}|, only {}|, top {}", count)
            query += limit
        if columns := self.sample(all_columns, self.choice([0, 0, 1, 1, 2, 3])):
            *nouns, last_noun = (self.choose_phrase(COLUMN_NOUNS[column]) for column in columns)
            text = f"the {', '.join(nouns)}{' and ' * bool(nouns)}{last_noun} of {text}"
        prefix = self.choose_phrase(REQUEST_PREFIXES)
        return f"{prefix} {text}", f"select {', '.join(columns) or '*'} from {query}"

    def generate_aggregation(self, table: str) -> Pair:
        text, query = self.generate_filtered_table(table)
        if self.random() < 0.5:
            templates = "how many {}|count {}|count the {}|number of {}|how many {} are there"
            text, query = self.choose_phrase(templates, text), f"count {query}"
        else:
            function, column = self.choice(list(AGGREGATES)), self.choice(TABLES[table][2].split())
            adjective = self.choose_phrase(AGGREGATES[function])
            noun = self.choose_phrase(COLUMN_NOUNS[column])
            prefix = self.choose_phrase("|the |what is the |find the ")
            text = f"{prefix}{adjective} {noun} of {text}"
            query = f"{function}({column}) from {query}"
        if self.random() < 0.3:
            column = self.choice(TABLES[table][1].split())
            noun = self.choose_phrase(COLUMN_NOUNS[column])
            text += self.choose_phrase(" per {}| for each {}|, by {}", noun)
            query += f" group by {column}"
        return text, query

    def generate_pair(self) -> Pair:
        generate = self.generate_selection if self.random() < 0.65 else self.generate_aggregation
        text, query = generate(self.choice(list(TABLES)))
        first_letter = text[0].upper() if self.random() < 0.3 else text[0]
        return first_letter + text[1:] + self.choose_phrase("||||.|?"), query


@cache
def _generate_examples() -> list[Example]:
    generator, pairs = _PairGenerator(0), dict[str, str]()
    while len(pairs) < SPLIT_SLICES["test"].stop:
        pairs.setdefault(*generator.generate_pair())
    return [Example(*pair, f"demo:{number}") for number, pair in enumerate(pairs.items(), 1)]


def _get_split(name: str) -> list[Example]:
    return _generate_examples()[SPLIT_SLICES[name]]


DEMO = Benchmark("demo", ("exact",), {name: partial(_get_split, name) for name in SPLIT_SLICES})
