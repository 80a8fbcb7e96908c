"""CPython's instructions, of any supported version, as one small instruction set.

    const value          push it
    load / store name    a local; `take` pushes one even if it is unbound, and unbinds it
    global name          push a global or builtin
    pop, copy n, swap n  as in CPython
    apply (f, n)         replace the top n values by `f(*values)`, called as the user's code would
    do (name, n)         replace them by the result of that function of `operations`
    call (n, keywords)   the callable takes two slots, one of which may be NULL
    spread               replace a tuple by its items, the first on top
    jump target
    branch target        pop a value, and jump if it is true; `unless` jumps if it is false
    next target          push the next item of the cursor on top, or jump
    raise                pop an exception and raise it
    return               go to the one `leave` instruction, which ends the call with the top value
    escape               the handler of last resort: the exception on top leaves the function

The stack keeps CPython's depths, so that its exception tables hold.
"""

import builtins
import dis
import itertools
import operator
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

from fermiac.tracing.tracer import UntraceableError

NULL: Any = type("Null", (), {})()
HANDLED, YIELDED = "<handled>", "<yielded>"  # hidden locals
JUMPS = ("jump", "branch", "unless", "next")

Steps = list[tuple[Any, ...]]
_VERSION = sys.version_info[:2]
KEEPS_CURSOR = _VERSION >= (3, 12)  # when `next` jumps
_NEWEST = (3, 15)
_UNDER_CURSOR = int(_VERSION >= (3, 15))  # slots that CPython keeps beside an iterator


class Handler(NamedTuple):
    target: int
    depth: int
    pushes_position: bool
    catches: bool
    """Whether it is a `try` block's, rather than a `with` block's or the compiler's own."""
    leaves_with: bool = False


class Instruction(NamedTuple):
    op: str
    arg: Any
    line: int | None
    handler: Handler
    site: Any = None
    """Where the value that it tests is in the source. The compiler copies some tests."""


def _apply(function: Callable[..., Any], count: int) -> Steps:
    return [("apply", (function, count))]


def _do(name: str, count: int, *constants: Any) -> Steps:
    return [*(("const", value) for value in constants), ("do", (name, count + len(constants)))]


_POP: Steps = [("pop",)]
_SIGNS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
ARITHMETIC = tuple(_SIGNS.values())
_OPERATORS = {
    **{sign: getattr(operator, f"__{name}__") for sign, name in _SIGNS.items()},
    **{sign + "=": getattr(operator, f"__i{name}__") for sign, name in _SIGNS.items()},
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne,
    ">": operator.gt, ">=": operator.ge, "[]": operator.getitem,
}  # fmt: skip
_FUNCTION_PARTS = {1: "__defaults__", 2: "__kwdefaults__", 4: "", 8: "__closure__", 16: ""}
_COMMON_CONSTANTS = (
    AssertionError, NotImplementedError, tuple, all, any, list, set, None, "", True, False, -1,
)  # fmt: skip

_IGNORED = ("NOP", "RESUME", "EXTENDED_ARG", "PRECALL", "COPY_FREE_VARS", "NOT_TAKEN", "KW_NAMES")
_FIXED: dict[str, Steps] = {
    **{name: [] for name in (*_IGNORED, "GET_YIELD_FROM_ITER", "DELETE_DEREF")},
    "TO_BOOL": _apply(bool, 1),
    "LOAD_BUILD_CLASS": [("const", builtins.__build_class__)],
    "POP_TOP": _POP,
    "POP_ITER": _POP * (1 + _UNDER_CURSOR),
    "END_FOR": _POP if _VERSION == (3, 12) else [],
    "END_SEND": [("swap", 2), *_POP] * (1 + _UNDER_CURSOR),
    "PUSH_NULL": [("const", NULL)],
    "LOAD_ASSERTION_ERROR": [("const", AssertionError)],
    "RETURN_VALUE": [("return",)],
    "RETURN_GENERATOR": [("const", None)],
    "YIELD_VALUE": [("load", YIELDED), *_do("emit", 2)],
    "UNARY_NEGATIVE": _apply(operator.neg, 1),
    "UNARY_POSITIVE": _apply(operator.pos, 1),
    "UNARY_INVERT": _apply(operator.invert, 1),
    "UNARY_NOT": _apply(operator.not_, 1),
    "LIST_TO_TUPLE": _apply(tuple, 1),
    "BINARY_SUBSCR": _apply(operator.getitem, 2),
    "BINARY_SLICE": _apply(slice, 2) + _apply(operator.getitem, 2),
    "STORE_SUBSCR": _do("store_item", 3) + _POP,
    "STORE_SLICE": _apply(slice, 2) + _do("store_item", 3) + _POP,
    "DELETE_SUBSCR": _apply(operator.delitem, 2) + _POP,
    "GET_ITER": _do("cursor", 1) + [("const", NULL), ("swap", 2)] * _UNDER_CURSOR,
    "GET_LEN": [("copy", 1), *_apply(len, 1)],
    "MATCH_SEQUENCE": [("copy", 1), *_apply(lambda x: isinstance(x, list | tuple), 1)],
    "FORMAT_SIMPLE": _do("format_value", 1, "", 0),
    "FORMAT_WITH_SPEC": _do("format_value", 2, 0),
    "PUSH_EXC_INFO": [("take", HANDLED), ("swap", 2), ("copy", 1), ("store", HANDLED)],
    "POP_EXCEPT": [("store", HANDLED)],
    "CHECK_EXC_MATCH": [("copy", 2), ("swap", 2), *_apply(isinstance, 2)],
    "BEFORE_WITH": [
        ("copy", 1),
        *_do("context_method", 1, "__exit__"),
        ("swap", 2),
        *_do("context_method", 1, "__enter__"),
        *_apply(operator.call, 1),
    ],
    "WITH_EXCEPT_START": [("copy", 5 if _VERSION >= (3, 14) else 4), ("copy", 2), *_do("leave", 2)],
}
_INTRINSICS = {
    "INTRINSIC_UNARY_POSITIVE": _FIXED["UNARY_POSITIVE"],
    "INTRINSIC_LIST_TO_TUPLE": _FIXED["LIST_TO_TUPLE"],
    "INTRINSIC_STOPITERATION_ERROR": [],
}
_BUILT = {"BUILD_TUPLE": tuple, "BUILD_LIST": list, "BUILD_SET": set, "BUILD_STRING": str}
_EXTENDED = {
    "LIST_APPEND": ("append", 1), "LIST_EXTEND": ("extend", 1), "SET_ADD": ("add", 1),
    "SET_UPDATE": ("update", 1), "DICT_UPDATE": ("update", 1), "DICT_MERGE": ("update", 1),
    "MAP_ADD": ("__setitem__", 2),
}  # fmt: skip


def _locals(name: str, value: Any) -> Steps:
    """Any of the instructions on locals, which may do two things at once."""
    if name == "LOAD_FAST_AND_CLEAR":
        return [("take", value)]
    if name == "DELETE_FAST":
        return [("take", value), *_POP]
    verbs = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE")]
    return list(zip(verbs, value if isinstance(value, tuple) else [value], strict=True))


def _jump(name: str, target: int) -> Steps:
    if name.endswith("_OR_POP"):
        return [("copy", 1), ("branch" if "TRUE" in name else "unless", target), *_POP]
    if name.startswith("JUMP"):
        return [("jump", target)]
    test = [("const", None), *_apply(operator.is_, 2)] if name.endswith("NONE") else []
    return [*test, ("unless" if name.endswith(("FALSE", "NOT_NONE")) else "branch", target)]


def _translated(instruction: dis.Instruction, keywords: tuple[str, ...]) -> Steps:
    name, value, arg = instruction.opname, instruction.argval, instruction.arg or 0
    if name in _FIXED:
        return _FIXED[name]
    if "_FAST" in name:
        return _locals(name, value)
    if "JUMP" in name:
        return _jump(name, value)
    if name in _BUILT:
        return _do("build", arg, _BUILT[name])
    if name in _EXTENDED:
        method, count = _EXTENDED[name]
        return [("copy", arg + count), *_do("extend", count + 1, method), *_POP]
    match name:
        case "LOAD_CONST" | "LOAD_SMALL_INT":
            return [("const", value)]
        case "LOAD_COMMON_CONSTANT":
            return [("const", _COMMON_CONSTANTS[arg])]
        case "RETURN_CONST":
            return [("const", value), ("return",)]
        case "LOAD_CLOSURE":
            return [("load", value)]
        case "LOAD_GLOBAL" | "LOAD_NAME":
            null: Steps = [("const", NULL)] * (arg & 1 and name == "LOAD_GLOBAL")
            return [("global", value), *null] if _VERSION >= (3, 13) else [*null, ("global", value)]
        case "STORE_GLOBAL":
            return _do("store_global", 1, value) + _POP
        case "MAKE_CELL":
            return [("take", value), *_do("make_cell", 1), ("store", value)]
        case "LOAD_DEREF":
            return [("load", value), *_do("load_cell", 1, value)]
        case "STORE_DEREF":
            return [("load", value), *_do("store_cell", 2), *_POP]
        case "LOAD_ATTR" | "LOAD_METHOD":
            is_method = name == "LOAD_METHOD" or (_VERSION >= (3, 12) and arg & 1)
            return [*_do("attribute", 1, value), *[("const", NULL)] * is_method]
        case "LOAD_SUPER_ATTR":
            return [*_do("super_attribute", 3, value), *[("const", NULL)] * (arg & 1)]
        case "LOAD_SPECIAL":
            return [*_do("context_method", 1, instruction.argrepr), ("const", NULL)]
        case "STORE_ATTR":
            return _do("store_attribute", 2, value) + _POP
        case "COPY" | "SWAP":
            return [(name.lower(), arg)]
        case "BINARY_OP":
            return _apply(_OPERATORS[instruction.argrepr], 2)
        case "COMPARE_OP":
            return _apply(_OPERATORS[value], 2)
        case "IS_OP":
            return _apply(operator.is_, 2) + _apply(operator.not_, 1) * arg
        case "CONTAINS_OP":
            return [("swap", 2), *_apply(operator.contains, 2), *_apply(operator.not_, 1) * arg]
        case "BUILD_SLICE":
            return _apply(slice, arg)
        case "BUILD_MAP":
            return _do("build", 2 * arg, dict)
        case "BUILD_CONST_KEY_MAP":
            return _do("build_with_keys", arg + 1)
        case "UNPACK_SEQUENCE":
            return [*_do("unpack", 1, arg, None), ("spread",)]
        case "UNPACK_EX":
            return [*_do("unpack", 1, arg & 255, arg >> 8), ("spread",)]
        case "FORMAT_VALUE":
            return [*[("const", "")] * (not arg & 4), *_do("format_value", 2, arg & 3)]
        case "CONVERT_VALUE":
            return _do("format_value", 1, "", arg)
        case "CALL":
            return [("call", (arg, keywords))]
        case "CALL_KW":
            return [*_POP, ("call", (arg, keywords))]
        case "CALL_FUNCTION_EX":
            given = arg & 1 or _VERSION >= (3, 14)
            return [*[("const", NULL)] * (not given), *_do("call_spread", 4)]
        case "CALL_INTRINSIC_1" if instruction.argrepr in _INTRINSICS:
            return _INTRINSICS[instruction.argrepr]
        case "MAKE_FUNCTION":
            parts = [part for flag, part in _FUNCTION_PARTS.items() if arg & flag]
            return _do("make_function", len(parts) + 1, parts)
        case "SET_FUNCTION_ATTRIBUTE":
            return _do("make_function", 2, [_FUNCTION_PARTS[arg]])
        case "IMPORT_NAME":
            return _do("import_name", 2, value)
        case "IMPORT_FROM":
            return [("copy", 1), *_do("attribute", 1, value)]
        case "FOR_ITER":
            return [("next", value)]
        case "SEND":  # `yield from`, all at once
            done = [("const", None)] * (_VERSION >= (3, 12))
            return [*_POP, ("load", YIELDED), *_do("emit_all", 2), *done, ("jump", value)]
        case "RAISE_VARARGS":
            return [*([("load", HANDLED)] if arg == 0 else _POP * (arg - 1)), ("raise",)]
        case "RERAISE":
            return [("raise",)]
    return _do("unsupported", 0, name)


def _retests(originals: list[dis.Instruction]) -> dict[int, int]:
    """New targets for each `continue` in a `while` loop whose test is repeated at its end.

    Going back to the first copy of the test would make one loop look like two.
    """
    backward = [x for x in originals if "BACKWARD" in x.opname]
    work = [x for x in originals if "JUMP" not in x.opname and x.opname not in _IGNORED]

    def between(start: int, stop: int) -> list[dis.Instruction]:
        return [x for x in work if start <= x.offset < stop]

    targets = {}
    for jump, end in itertools.permutations(backward, 2):
        if jump.argval < end.argval <= jump.offset < end.offset:
            test = between(jump.argval, end.argval)
            copy = between(jump.offset, end.offset)[-len(test) :]
            if test and [x.positions for x in test] == [x.positions for x in copy]:
                targets[jump.offset] = copy[0].offset
    return targets


def normalised(code: CodeType) -> list[Instruction]:
    """The instructions of some code, with jumps to indices. The last are `escape` and `leave`."""
    if _VERSION > _NEWEST:
        raise UntraceableError("this version of Python is newer than fermiac knows")
    bytecode = dis.Bytecode(code)
    originals = list(bytecode)
    steps: list[tuple[tuple[Any, ...], dis.Instruction]] = []
    index_of: dict[int, int] = {}
    keywords: tuple[str, ...] = ()
    for original in originals:
        index_of[original.offset] = len(steps)
        if original.opname == "KW_NAMES":
            keywords = code.co_consts[original.arg or 0]
        elif original.opname == "CALL_KW":
            keywords = next(step[1] for step, _ in reversed(steps) if step[0] == "const")
        steps += [(step, original) for step in _translated(original, keywords)]
        if original.opname in ("CALL", "CALL_KW"):
            keywords = ()

    escape = Handler(len(steps), 0, False, False)
    names = {original.offset: original.opname for original in originals}
    handlers: dict[int, Handler] = {}
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        handles = names[entry.target] == "PUSH_EXC_INFO"
        leaves_with = handles and names[entry.target + 2] == "WITH_EXCEPT_START"
        catches = handles and not leaves_with
        handler = Handler(index_of[entry.target], entry.depth, entry.lasti, catches, leaves_with)
        handlers.update(dict.fromkeys(range(entry.start, entry.end), handler))

    instructions, retests = [], _retests(originals)
    site: tuple[Any, Any] = (None, None)
    for (op, *args), original in steps:
        arg = args[0] if args else None
        idle = "JUMP" in original.opname or original.opname in ("TO_BOOL", "COPY", "SWAP")
        if not idle and (original.positions != site[0] or original.opname != "COMPARE_OP"):
            # The links of a chain of comparisons differ only in their last operands.
            site = (original.positions, site[0] if original.opname == "COMPARE_OP" else None)
        if op in JUMPS:
            arg = index_of[retests.get(original.offset, args[0])]
        line = original.positions.lineno if original.positions else None
        instructions.append(Instruction(op, arg, line, handlers.get(original.offset, escape), site))
    return [*instructions, *(Instruction(op, None, None, escape) for op in ("escape", "leave"))]
