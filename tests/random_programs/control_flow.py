"""Programs with nested control flow and mutation."""

import textwrap

START = """\
a, b, c, i = p[0], p[1], 0.5, 0
h, xs, d, maybe = np.zeros(12), [1.0, p[2]], {"k": 0.0}, None
def helper(x):
    nonlocal c
    if x > 0.9:
        raise KeyError
    c = np.sin(c + x)
    h[0] += x
    return None if x < -0.5 else x
"""
RESULT = "return a + 2 * b + 3 * c + h @ DATA + sum(xs) + len(xs) + d['k'] + i"


class Writer:
    def __init__(self, random):
        self.random, self.loops = random, 0

    def number(self):
        terms = ["a", "b", "c", "h[i]", "h[i - 1]", "DATA[i]", "xs[-1]", "xs[0]", "d['k']", "p[2]"]
        x, y = self.random.choices(terms, k=2)
        return self.random.choice([x, f"np.sin({x} + 2 * {y})", f"max({x}, {y} / 2)", "0.25"])

    def condition(self):
        x, y = (f"{self.number()} > {self.random.uniform(-1, 1):.3f}" for _ in range(2))
        return self.random.choice([x, x, f"{x} and {y}", f"not {x} or {y}", "i % 3 == 1"])

    def simple(self, in_loop):
        x = self.number()
        targets = ["a", "b", "c", "h[i]", "h[3]", "d['k']", "xs[0]", "xs[-1]"]
        exits = [RESULT, "raise KeyError", *["break", "continue"] * 2 * in_loop]
        return self.random.choice(
            [
                *[f"{target} = {x}" for target in self.random.choices(targets, k=4)],
                f"h[i] += {x}",
                f"xs.append({x})",
                f"maybe = helper({x})\nif maybe is not None:\n    b = maybe",
                f"a = sum(np.sin(y * {x}) for y in DATA if y > b) / 12",
                *[f"if {self.condition()}:\n    {self.random.choice(exits)}"] * 2,
            ]
        )

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3))]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(self, depth, in_loop):
        if not depth or self.random.random() < 0.45:
            return self.simple(in_loop)

        def part(head, loop=in_loop):
            return f"{head}:\n{self.block(depth - 1, loop)}\n"

        kind, count = self.random.randrange(5), self.random.choice([3, 12])
        if kind < 2:
            text = part(f"if {self.condition()}")
        elif kind == 2:
            text = part("try") + part("except KeyError")
        elif kind == 3:
            text = part(f"for i in range({count})", True)
        else:
            self.loops += 1
            n = f"n{self.loops}"
            test = f"{n} < {count}" + self.random.choice(["", f" and ({self.condition()})"])
            text = f"{n} = 0\nwhile {test}:\n    {n} += 1\n{self.block(depth - 1, True)}\n"
        if self.random.random() < 0.4:
            text += part("finally", False) if kind == 2 and depth % 2 else part("else")
        return text


def control_flow(random, depth=1, statements=2):
    writer = Writer(random)
    body = "\n".join(writer.statement(depth, False) for _ in range(statements))
    # The first test sees to it that the program doesn't always raise.
    return f"if p[0] > 2:\n    return 0.0\n{START}{body}\n{RESULT}"
