"""Random text from a table of alternatives."""

import re
import textwrap

_SYMBOL = re.compile(r"<([a-z_]+)>")


def written(random, rules, text, depth=2):
    """`text`, with each `<name>` replaced by one of `rules[name]`, and so on within those.

    Below `depth`, a name that has a rule `name_` takes that one, which doesn't recur.
    """

    def replacement(match):
        name = match[1]
        if f"{name}_" not in rules:
            return written(random, rules, random.choice(rules[name]), depth)
        is_leaf = depth <= 0 or random.random() < 0.2
        return written(random, rules, random.choice(rules[name + "_" * is_leaf]), depth - 1)

    return _SYMBOL.sub(replacement, text)


def indented(text):
    return textwrap.indent(text, "    ")


def handled(random, statement, errors):
    """A statement that sets `r`, in one of the settings from which an exception can escape."""
    first, second = random.choices([*errors, "Exception"], k=2)
    statement = random.choice(
        [
            *[statement] * 4,
            f"if k[1] % 3:\n{indented(statement)}",
            f"for i in range({random.choice([2, 10])}):\n{indented(statement)}\n    s += r",
            f"def inner():\n{indented(statement)}\n    return r\nr = inner()",
        ]
    )
    attempt = f"try:\n{indented(statement)}\n"
    body = random.choice(
        [
            statement,
            f"{attempt}except {first}:\n    r = -1",
            f"{attempt}except {first}:\n    return -2\nelse:\n    s += 3",
            f"{attempt}except {first}:\n    r = -4\nexcept {second}:\n    r = -5",
            f"{attempt}except ({first}, {second}):\n    r = -6\nfinally:\n    s += 7",
            f"{attempt}except {first}:\n    raise KeyError",
        ]
    )
    return f"r = s = 0\n{body}\nreturn r + s"
