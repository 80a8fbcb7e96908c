"""The instructions for single steps on scalars: arithmetic, and constants."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from fermiac.backends.llvm.frame import Frame
from fermiac.backends.llvm.memory import Place, Value
from fermiac.backends.llvm.writer import Scalar, Writer, literal
from fermiac.graph.nodes import FLOAT, INT, c_strides
from fermiac.graph.program import Step, literal_value


def instruction(w: Writer, step: Step, code: Mapping[str, str], args: Sequence[Scalar]) -> Scalar:
    """`code` is that of the step's entry in `ELEMENTWISE`."""
    uniform, dtype = all(arg.uniform for arg in args), args[0].dtype
    if uniform and dtype == INT and step.op in ("add", "multiply"):
        a, b = sorted(args, key=lambda arg: arg.is_literal)
        if b.is_literal and abs(int(b.text)) < 2**31:
            terms = (b.text, a.text, 1) if step.op == "add" else ("0", a.text, int(b.text))
            if not a.is_literal or abs(int(a.text)) < 2**31:
                return Scalar(w.offset(*terms), INT, True)
    if step.op == "add" and any(x.uniform for x in args) and any(x.text in w.runs for x in args):
        run, shift = sorted(args, key=lambda arg: arg.uniform)
        return w.run_from(w.let(f"add i64 {w.runs[run.text]}, {shift.text}"))
    type, result = w.type(dtype, uniform), w.type(step.dtype, uniform)
    text = code[dtype].format(
        *(arg.text if uniform else w.spread(arg) for arg in args),
        T=type,
        R=result,
        S=w.suffix(dtype, uniform),
    )
    if intrinsic := re.search(r"@([\w.]+)", text):
        w.declare(intrinsic[1], result, *[type] * len(args))
    if text.startswith("fpto"):  # out of range, the result would be poison
        text = f"freeze {result} {w.let(text)}"
    return Scalar(w.let(text), step.dtype, uniform)


def fused(w: Writer, frame: Frame, step: Step) -> Scalar | None:
    """A sum and a product in it as one instruction. LLVM's own choice would depend on the width."""
    subtracts = step.op == "subtract"
    for side in (1, 0) if subtracts or step.op == "add" else ():
        if found := frame.factors(step.args[side]):
            other, negates = frame.values[step.args[1 - side]], subtracts and side == 1
            other = w.negated(other) if subtracts and side == 0 else other
            return w.multiply_add(found[0], found[1], found[2] != negates, other)
    return None


def constant(w: Writer, step: Step) -> Value:
    value = literal_value(step)
    if not step.shape:
        return literal(value, step.dtype)
    words = (value.view(INT) if step.dtype == FLOAT else value.astype(INT)).ravel().tolist()
    definitions = w.module.definitions
    entries = ", ".join(f"i64 {word}" for word in words)
    name = "table_" + hashlib.sha256(entries.encode()).hexdigest()[:16]
    definitions[name] = f"@{name} = private constant [{len(words)} x i64] [{entries}]"
    return Place(f"@{name}", step.dtype, step.shape, c_strides(step.shape), False)
