"""The program of a math worker: are two expressions equal? It imports nothing of ours."""

import json
import logging
import re
import signal
import sys
from dataclasses import replace
from typing import Any

import sympy  # type: ignore[import-untyped]
from math_verify import LatexExtractionConfig, parse, verify
from sympy.physics import units  # type: ignore[import-untyped]

# Its own rule for units drops the t of 2t, and the million of 5 million.
_READING = LatexExtractionConfig(
    normalization_config=replace(LatexExtractionConfig().normalization_config, units=False)
)
_BASE_UNITS = [units.meter, units.kilogram, units.second, units.ampere, units.kelvin, units.mole]
_DOLLAR = sympy.Symbol("dollar")
#: What sympy lacks, or has under another name.
_UNITS = {
    "in": units.inch,
    "hr": units.hour,
    "min": units.minute,
    "sec": units.second,
    "lb": units.pound,
    "mph": units.mile / units.hour,
    "kph": units.km / units.hour,
    "dollar": _DOLLAR,
    "usd": _DOLLAR,
    "cent": _DOLLAR / 100,
    **{name: sympy.Symbol(name) for name in ("am", "pm", "fahrenheit", "euro", "week", "month")},
}
_DIRECTION = r"\b(north|south|east|west|left|right|up|down)"
_PREFIXES = {"n": -9, "µ": -6, "μ": -6, "m": -3, "c": -2, "k": 3, "M": 6, "G": 9}
_DIGITS = 50
#: The first variable's value, and what each further one adds to it.
_POINTS = [("7/19", 1), ("-23/11", 3), ("31/7", -5), ("-13/17", -2), (6, 5), (-9, 2), (1003, -96)]


def compare(ideal_text: str, answer_text: str, ideal_unit: str, answer_unit: str) -> str:
    if not (factor := _factor(answer_unit, ideal_unit)).is_number:
        return "different"
    ideal, answer = _parsed(ideal_text), _parsed(answer_text)
    both, is_read = f"{ideal_text} {answer_text}", len(ideal) == len(answer) == 2
    is_equal = _same_number(ideal[0], answer[0], factor, "." in both) if is_read else None
    if is_equal is None and factor == 1:
        # At the usual precision, all tiny numbers would be 0.
        zeros = map(len, re.findall(r"(?<![\d.])0?\.(0{3,})", both))
        small = max([0, *zeros, *map(int, re.findall(r"10\^\{-(\d{1,3})\}", both))])
        precision = {"float_rounding": 6 + small, "numeric_precision": 15 + small}
        is_equal = verify(ideal, answer, timeout_seconds=None, **precision)
        is_equal = is_equal or (is_read and _same_function(ideal[0], answer[0]))
    if is_equal:
        return "equal"
    return "bad ideal" if len(ideal) < 2 else "bad answer" if len(answer) < 2 else "different"


def _parsed(latex: str) -> list[Any]:
    """The expression if it is one, and then its tidied text."""
    # A float would lose the digits that 10^{33} brings before the point.
    latex = re.sub(
        r"(?<![\d.])(\d*)\.(\d+)(?= ?\\(?:times|cdot) ?10\^)",
        lambda m: f"\\frac{{{int(m[1] + m[2])}}}{{{10 ** len(m[2])}}}",
        " ".join(latex.split()),
    )
    boxed = f"$\\boxed{{{latex}}}$"
    return list(parse(boxed, [_READING], extraction_mode="first_match", parsing_timeout=None))


def _same_number(ideal: Any, answer: Any, factor: Any, has_decimals: bool) -> bool | None:
    """None unless both are plain numbers, or if only algebra can show that they are equal."""
    if isinstance(answer, sympy.Equality) and not isinstance(ideal, sympy.Rel):
        answer = answer.rhs
    if not all(isinstance(each, sympy.Expr) and each.is_number for each in (ideal, answer)):
        return None
    try:
        x, y = ideal.doit().evalf(_DIGITS), (factor * answer.doit()).evalf(_DIGITS)
        gap, size = abs(x - y), abs(x)
        if has_decimals:  # Six places, or six digits of a number that is tiny itself.
            return bool(gap <= (size * 5e-6 if size < 1e-3 else max(5e-7, size / 10**15)))
        if gap > size / 10**40 and size > 10**-100:
            return False
        return True if factor != 1 else None
    except (TypeError, ValueError, ArithmeticError):  # One is infinite, or has no value.
        return None


def _same_function(ideal: Any, answer: Any) -> bool:
    """Algebra misses some identities, so both are also worked out at points of every kind."""
    if (
        all(isinstance(each, sympy.Equality) for each in (ideal, answer))
        and ideal.lhs == answer.lhs
    ):
        ideal, answer = ideal.rhs, answer.rhs
    if not all(isinstance(each, sympy.Expr) and each.free_symbols for each in (ideal, answer)):
        return False
    names = sorted(ideal.free_symbols | answer.free_symbols, key=str)
    try:
        for start, step in _POINTS:
            point = {name: sympy.Rational(start) + n * step for n, name in enumerate(names)}
            x, y = (each.subs(point).evalf(_DIGITS) for each in (ideal, answer))
            if not abs(x - y) <= abs(x) / 10**12:
                return False
    except (TypeError, ValueError, ArithmeticError):
        return False
    return True


def _factor(unit: str, other: str) -> Any:
    """Words that are no known unit say nothing, unless they count other things: apples, pears."""
    x, y = _size(unit), _size(other)
    if x is not None and y is not None:
        ways = [set(re.findall(_DIRECTION, text.lower())) for text in (unit, other)]
        return sympy.Symbol("unlike") if all(ways) and ways[0] != ways[1] else x / y
    things = {text.lower() for text in (unit, other) if re.fullmatch(r"\w+s|\w{1,3}", text)}
    return sympy.Symbol("unlike") if x is y and len(things) == 2 else sympy.Integer(1)


def _size(unit: str) -> Any:
    """In base units. None if it has no known one."""
    unit = re.sub(r"\b(?:square|sq) (\w+)", r"\1^2", unit.replace(" per ", "/"))
    unit = re.sub(r"\bcubic (\w+)", r"\1^3", re.sub(r"(?<=[eit]t)re", "er", unit))
    unit = re.sub(r"(?i)^([ap]) m$", r"\1m", unit)
    sizes = [
        one ** (int(power or 1) * (-1 if over else 1))
        for over, word, power in re.findall(r"(/)? ?([^\W\d]+)(?: ?\^ ?(-?\d))?", unit)
        if (one := _known(word)) is not None
    ]
    return units.convert_to(sympy.Mul(*sizes), _BASE_UNITS) if sizes else None


def _known(word: str) -> Any:
    if (single := word.lower().removesuffix("s")) in _UNITS:
        return _UNITS[single]
    spellings = [(word, 0), *([(word[1:], _PREFIXES[word[0]])] if word[0] in _PREFIXES else [])]
    for name, power in [*spellings, (single, 0)]:
        if isinstance(found := getattr(units, name, None), units.Quantity):
            return found * sympy.Integer(10) ** power
    return None


def serve(seconds: float) -> None:
    logging.disable()
    findings, sys.stdout = sys.stdout, sys.stderr
    compare("\\frac{x}{2}", "\\sqrt{x}", "", "")  # The parser and sympy load much on first use.
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal ends the process.
        finding = compare(*json.loads(line))
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(finding, file=findings, flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
