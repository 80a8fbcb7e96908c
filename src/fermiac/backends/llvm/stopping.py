"""Loops of unknown length watch a flag, `%stop`, by which Ctrl-C ends them."""

from fermiac.backends.llvm.writer import Writer

# A GPU's thread waits hundreds of cycles for the flag, so it looks on one pass in 16.
_RUNNING = """
define internal i1 @running(ptr %stop, i64 %index) alwaysinline #0 {
entry:
  %phase = and i64 %index, 15
  %due = icmp eq i64 %phase, 15
  br i1 %due, label %look, label %skip
look:
  %flag = load volatile i64, ptr %stop
  %clear = icmp eq i64 %flag, 0
  ret i1 %clear
skip:
  ret i1 true
}"""


def unless_stopped(w: Writer, again: str, index: str) -> str:
    """Whether to go `again`, after the pass of that index."""
    if w.module.gpu:
        w.module.definitions["running"] = _RUNNING
        running = w.let(f"call i1 @running(ptr %stop, i64 {index})")
    else:
        running = w.let(f"icmp eq i64 {w.let('load volatile i64, ptr %stop')}, 0")
    return w.let(f"and i1 {again}, {running}")
