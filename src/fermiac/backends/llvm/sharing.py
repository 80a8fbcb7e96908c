"""How threads that have no block of lanes help with the parts of another's sum.

Each thread has a control block, a row of words that generated code knows as `%stop`. An owner posts
a job there and takes parts of it like anyone else, so it never depends on being helped. Waiting
threads poll, since a part takes microseconds, but give up their core whenever it is wanted.
"""

from collections.abc import Sequence
from typing import Any

from fermiac.backends.control_blocks import ControlBlock
from fermiac.backends.llvm.memory import Value
from fermiac.backends.llvm.writer import Scalar, Writer


def hand_over(values: Sequence[Value], owner: Writer, part: Writer) -> tuple[str, list[Any]]:
    """A record of values on the owner's stack, and the same values in a part given it as `%job`."""
    types = [owner.type(x.dtype, x.uniform) if isinstance(x, Scalar) else "ptr" for x in values]
    record, job = f"{{{', '.join(types)}}}", "%" + owner.name()
    owner.entry.append(f"{job} = alloca {record}")
    received: list[Value] = []
    for i, (x, type) in enumerate(zip(values, types, strict=True)):
        if isinstance(x, Scalar) and x.is_literal:  # the part's loops must still know their lengths
            received.append(x)
            continue
        sent, text = x.text if isinstance(x, Scalar) else x.pointer, "%" + part.name()
        for w, at, action in (
            (owner, job, f"store {type} {sent}"),
            (part, "%job", f"{text} = load {type}"),
        ):
            w.do(f"{action}, ptr {w.let(f'getelementptr {record}, ptr {at}, i32 0, i32 {i}')}")
        if isinstance(x, Scalar):
            received.append(x._replace(text=text))
        else:
            received.append(x._replace(pointer=text, buffer=None))
    return job, received


def _word(name: str, control: str, word: int) -> str:
    return f"%{name} = getelementptr i64, ptr %{control}, i64 {word}"


TAKE_PARTS = f"""
define internal void @take_parts(ptr %owner, ptr %space, ptr %stop) noinline #0 {{
entry:
  {_word("left", "owner", ControlBlock.PARTS_LEFT)}
  {_word("done", "owner", ControlBlock.PARTS_DONE)}
  {_word("code.at", "owner", ControlBlock.CODE)}
  {_word("job.at", "owner", ControlBlock.JOB)}
  br label %look
look:
  %seen = load atomic i64, ptr %left monotonic, align 8
  %some = icmp sgt i64 %seen, 0
  br i1 %some, label %claim, label %leave
claim:
  %ticket = atomicrmw sub ptr %left, i64 1 acquire
  %won = icmp sgt i64 %ticket, 0
  br i1 %won, label %work, label %leave
work:
  %code = load ptr, ptr %code.at
  %job = load ptr, ptr %job.at
  %index = sub i64 %ticket, 1
  call void %code(ptr %space, ptr %stop, ptr %job, i64 %index)
  %before = atomicrmw add ptr %done, i64 1 release
  br label %look
leave:
  ret void
}}

define internal void @give_way(ptr %stop) noinline #0 {{
  {_word("at", "stop", ControlBlock.GIVE_WAY)}
  %function = load ptr, ptr %at
  call void %function()
  ret void
}}"""

SHARE = f"""
define internal void @share(ptr %space, ptr %stop, ptr %code, ptr %job, i64 %count) noinline #0 {{
entry:
  {_word("left", "stop", ControlBlock.PARTS_LEFT)}
  {_word("done", "stop", ControlBlock.PARTS_DONE)}
  {_word("code.at", "stop", ControlBlock.CODE)}
  {_word("job.at", "stop", ControlBlock.JOB)}
  store ptr %code, ptr %code.at
  store ptr %job, ptr %job.at
  store atomic i64 0, ptr %done monotonic, align 8
  store atomic i64 %count, ptr %left release, align 8
  call void @take_parts(ptr %stop, ptr %space, ptr %stop)
  br label %look
look:
  %finished = load atomic i64, ptr %done acquire, align 8
  %all = icmp eq i64 %finished, %count
  br i1 %all, label %leave, label %wait
wait:
  call void @give_way(ptr %stop)
  br label %look
leave:
  ret void
}}"""

HELP = f"""
define internal void @help(ptr %space, ptr %stop) noinline #0 {{
entry:
  {_word("mine", "stop", ControlBlock.BUSY)}
  {_word("controls.at", "stop", ControlBlock.CONTROLS)}
  {_word("count.at", "stop", ControlBlock.THREAD_COUNT)}
  store atomic i64 0, ptr %mine monotonic, align 8
  %controls = load ptr, ptr %controls.at
  %count = load i64, ptr %count.at
  br label %visit
visit:
  %i = phi i64 [0, %entry], [%next, %visit], [0, %wait]
  %found = phi i64 [0, %entry], [%working, %visit], [0, %wait]
  %owner = getelementptr [{ControlBlock.WORDS} x i64], ptr %controls, i64 %i
  call void @take_parts(ptr %owner, ptr %space, ptr %stop)
  {_word("busy.at", "owner", ControlBlock.BUSY)}
  %busy = load atomic i64, ptr %busy.at monotonic, align 8
  %working = or i64 %found, %busy
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %visit, label %decide
decide:
  %over = icmp eq i64 %working, 0
  br i1 %over, label %leave, label %wait
wait:
  call void @give_way(ptr %stop)
  br label %visit
leave:
  ret void
}}"""
