"""Python's and NumPy's complex numbers, mixed with real ones, through branches and loops."""

from .grammar import handled, written

_RULES = {
    "real": ["p[0]", "p[1]", "float(p[2])", "k[0]", "int(k[1])", "2", "-0.5"],
    "z_": [
        *("1j", "(0.3 - 2j)", "(1j * <real>)", "(<real> + 0j)", "complex(<real>, <real>)"),
        *("u", "v[1]", "v[k[1] % 3]", "(<real> * 1j + <real>)"),
    ],
    "z": [
        *("(<z> + <any>)", "(<any> - <z>)", "(<z> * <any>)", "(<any> / <z>)", "(<z> / <real>)"),
        *("-<z>", "<z> ** 2", "(<z>) ** -1", "np.conj(<z>)", "np.sqrt(<z>)", "np.log(<z>)"),
        *("np.exp(1j * <real>)", "cmath.sqrt(<any>)", "cmath.log(<any>)", "np.tanh(<z>)"),
        *("(<z> if <test> else <any>)", "(<v>).sum()", "np.vdot(<v>, <v>)", "sum(<v>)"),
    ],
    "v_": ["v", "(p * 1j)", "(p + DATA[:3] * 1j)", "v[::-1]"],
    "v": [
        *("(<v> * <any>)", "(<v> + p)", "np.array([<z>, <any>, 1])", "np.fft.fft(<v>)"),
        *("np.where(p > 0, <v>, <any>)", "np.cumsum(<v>)", "np.fft.ifft(p)"),
    ],
    "any": ["<z>", "<real>"],
    "test": ["p[0] > 0", "p[1] < p[2]", "k[0] % 2", "abs(u) > 1.234"],
    "step": [
        *("u = <any>", "u += <z>", "u = 0.5 * u + <any>", "v[k[0] % 3] = <any>", "v *= 0.5j"),
        *(
            "v = <v_>",
            "v = np.tanh(<v> + 0j)",
            "v[1:] += <any>",
            "v.imag[0] = <real>",
            "v.real = p",
            "w = v[:2]",
        ),
        "w[0] = <any>",
    ],
    "block": [
        *("<step>", "if <test>:\n    <step>", "if <test>:\n    <step>\nelse:\n    <step>"),
        "for t in TENTHS:\n    <step>\n    <step>",
        "for t in TENTHS:\n    if t > p[0]:\n        <step>\n    <step>",
        "u = np.mean([t * <z> for t in TENTHS])",
        "zs = [<any>]\nfor t in TENTHS:\n    zs.append(<any>)\nu = np.sum(zs) - zs[k[1]]",
    ],
    "start": ["np.zeros(3, complex)", "p + 0.5j", "np.array([1, 2j, -1])"],
    "result": ["(<z>).real + (<z>).imag", "abs(<z>) + v.real @ DATA[:3] + w[0].imag"],
}


def complex_numbers(random):
    setup = (
        f"u = {random.choice(['0', '1j', 'p[0] + 1j'])}\nv = <start>\nw = v[1:]\n<block>\n<block>"
    )
    errors = ["ZeroDivisionError", "ValueError", "OverflowError"]
    ending = handled(random, written(random, _RULES, "r = <result>", depth=1), errors)
    return f"{written(random, _RULES, setup, depth=1)}\n{ending}"
