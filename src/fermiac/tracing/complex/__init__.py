"""Complex numbers, each held as two real arrays. The graph knows nothing of them.

A call that is given anything complex never reaches a real rule directly. It needs a rule of this
package (see `registry`), or else it can't be compiled: so no imaginary part is ever dropped.
"""
