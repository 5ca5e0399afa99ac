"""Finding the program in a reply, be that a continuation of the prompt or a chat's answer."""

import ast
import re
import textwrap
from collections.abc import Iterable, Set

from evals.checks.reading.python_source import (
    DEFINITIONS,
    IMPORTS,
    PythonSource,
    binds,
    hides_a_builtin,
    implements,
    leading_python,
    needed_by,
    parsed,
    uses,
)
from evals.checks.reading.reader import Reading

MAX_CHARACTERS = 200_000

_FENCE = re.compile(r"([^`~]*?)(`{3,}+|~{3,}+) ?([^`]*)")
_PYTHON = re.compile(r"(?i)(i?py\S*)?(\s.*)?")
_CODE_BEGINS = re.compile(r"(?m)^[ \t]*(?:(?:def|class|import) \w|from [\w.]+ import |@\w)")
#: A statement that uses one of these is there to show the function at work.
_OF_AN_EXAMPLE = {"input", "argv", "stdin", "main"}
_MOST_PIECES = 20
#: What the sentence before a block says if that shows a mistake, and if it mends one.
_MISTAKE = re.compile(
    r"(?i)\b(mistakes?|wrong|incorrect(ly)?|buggy|pitfalls?|not like"
    r"|(do not|don't|never) (write|do))\b|❌"
)
_MENDING = re.compile(
    r"(?i)\b(fix\w*|correct(ed|ion)?|right|instead|avoids?|without|should|my|i)\b"
)


def read_code(reply: str, prompt: str, wanted: Set[str]) -> Reading[list[str]]:
    """The sources to run, in order. `wanted` are the names that the tests may look for."""
    if len(reply) > MAX_CHARACTERS:
        return Reading(problem=f"The reply is past the limit of {MAX_CHARACTERS:,} characters.")
    reply, prompt = (re.sub(r"\r\n?", "\n", text) for text in (reply, prompt))
    reply = re.sub(r"(?m)^> ?", "", reply) if re.search(r"(?m)^> ?```", reply) else reply
    bare, blocks = _split(re.sub(r"(?m)^(?:<pre>)?<code>|</code>(?:</pre>)?$", "\n```\n", reply))
    head = head_of(prompt)
    before = [head.text] if head.statements else []
    goes_on = bool(before and re.match(r"\n*[ \t]", bare))
    if goes_on and (continued := _continued(prompt, [bare], wanted)):
        return Reading([continued])
    pieces = [*_amid_prose(bare), *map(textwrap.dedent, blocks)]
    broken = _broken_function(pieces, wanted)
    # A try that the token limit cut off gives way to an earlier one; a finished one does not.
    is_last_word = broken in blocks and f"{broken}```" in reply
    if not is_last_word and (whole := _whole_function(pieces, wanted)):
        return Reading(before + whole)
    for body in [*reversed(blocks), bare] if before else ():
        # A chat may give the body alone, and a server may trim its first line.
        forms = textwrap.indent(textwrap.dedent(body), "    "), "    " + body.lstrip()
        if re.search(r"\b(return|yield)\b", body) and (found := _continued(prompt, forms, wanted)):
            return Reading([found])
    # What does not compile here is left to the sandbox, whose Python may be newer.
    if broken:
        return Reading([*before, broken])
    if goes_on and re.match(r"\n*(  |\t)", bare):
        return Reading([_joined(prompt, bare)])
    return Reading(problem="The reply neither defines the function nor continues the prompt.")


def head_of(prompt: str) -> PythonSource:
    """The prompt's own imports and helpers. Prose has none."""
    prompt = re.sub(r"\r\n?", "\n", prompt)
    return parsed(prompt) or parsed(f"{prompt.rstrip()}\n    pass\n") or PythonSource("", [])


def _split(reply: str) -> tuple[str, list[str]]:
    """What comes before the first fence, and each block, with the likeliest answers last."""
    bare: list[str] = []
    blocks: list[list[str]] = []
    others: list[list[str]] = []
    lines, opening = bare, None
    for line in reply.split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and opening and _closes(fence, opening):
            lines.append(fence[1])
            lines, opening = [], None
        elif fence and not opening and not (lines is bare and fence[1].startswith("    ")):
            is_answer = _PYTHON.fullmatch(fence[3]) and not _shows_a_mistake([*lines, fence[1]])
            lines, opening = [], fence
            (blocks if is_answer else others).append(lines)
        else:
            lines.append(line)
    return "\n".join(bare), ["\n".join(block) for block in others + blocks]


def _shows_a_mistake(prose: list[str]) -> bool:
    line = next(filter(str.strip, reversed(prose)), "")
    lead = re.split(r"[.!?] ", line[-300:].strip())[-1]
    return bool(_MISTAKE.search(lead)) and not _MENDING.search(lead)


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    """One that is indented further, and is alone on its line, is in a docstring."""
    is_inside = fence[1].isspace() and len(fence[1]) >= len(opening[1]) + 4
    return not is_inside and fence[2].startswith(opening[2]) and not fence[3].strip()


def _amid_prose(text: str) -> list[str]:
    """Each stretch of code in a text that has no fences."""
    start = found.start() if (found := _CODE_BEGINS.search(text)) else len(text)
    # Constants may stand before the first definition, but a lone word is prose.
    lead = parsed(text[:start])
    rest = text if lead and any(map(binds, lead.statements)) else text[start:]
    pieces: list[str] = []
    while rest and len(pieces) < _MOST_PIECES:
        rest = textwrap.dedent(rest)
        code = leading_python(rest).text
        following = _CODE_BEGINS.search(rest, len(code) + 1)
        pieces.append(code or rest[: following.start() if following else None])
        rest = rest[following.start() :] if following else ""
    return pieces


def _broken_function(pieces: list[str], wanted: Set[str]) -> str | None:
    """The last piece that has its `def`, if that does not compile."""
    for piece in reversed(pieces):
        if names := wanted & set(re.findall(r"(?m)^def +(\w+)", piece)):
            compiled = {name for node in leading_python(piece).statements for name in binds(node)}
            return None if names & compiled else piece
    return None


def _joined(prompt: str, body: str) -> str:
    return (
        prompt
        + ("\n" if not prompt.endswith(("\n", " ")) and not body.startswith("\n") else "")
        + body
    )


def _continued(prompt: str, bodies: Iterable[str], wanted: Set[str]) -> str | None:
    """The prompt, with the first of `bodies` that completes its function."""
    last_line = prompt.rstrip().count("\n") + 1
    for body in bodies:
        source = leading_python(_joined(prompt, body))
        own = [node for node in source.statements if node.lineno <= last_line]
        added = (
            [node for node in getattr(own[-1], "body", ()) if node.lineno > last_line]
            if own
            else []
        )
        # A whole function that is merely indented is no continuation.
        if all(isinstance(node, DEFINITIONS + IMPORTS) for node in added):
            continue
        after = source.statements[len(own) :]
        # A base model runs on into other tasks. Of those, only what the function needs is kept.
        end = next((place for place, node in enumerate(after) if _runs_on(node)), len(after))
        kept = own + _without_examples(after[:end], own, wanted)
        return source.only(kept + needed_by(kept, after[end:]))
    return None


def _runs_on(node: ast.stmt) -> bool:
    return isinstance(node, (*DEFINITIONS, ast.If)) or "print" in uses(node)


def _whole_function(pieces: list[str], wanted: Set[str]) -> list[str] | None:
    """The last piece that defines it, after whatever that needs from the other pieces."""
    sources = list(map(leading_python, pieces))
    for source in reversed(sources):
        places = [n for n, node in enumerate(source.statements, 1) if implements(node, wanted)]
        if not places:
            continue
        defined = [n for n in places if isinstance(source.statements[n - 1], DEFINITIONS)]
        own, after = source.statements[: (end := max(defined or places))], source.statements[end:]
        # An example may give its result a name that the tests use too.
        if not defined and any(uses(source.statements[n - 1]) & wanted for n in places):
            continue
        asks = [n for n in own[:-1] if uses(n) & {"input"} and not isinstance(n, DEFINITIONS)]
        own = [node for node in own if node not in asks]
        kept = own + _without_examples(after, own, wanted)
        others = [other for other in sources if other is not source]
        needed = set(needed_by(kept, [node for other in others for node in other.statements]))
        helpers = [other.only(nodes) for other in others if (nodes := needed & {*other.statements})]
        # A later piece may mend one of its helpers.
        mended = {node.name for node in kept if isinstance(node, DEFINITIONS)} - wanted
        later = sources[next(n for n, each in enumerate(sources) if each is source) + 1 :]
        mends = (x.only(n for n in x.statements if implements(n, mended)) for x in later)
        return [*helpers, "".join([source.only(kept), *filter(str.strip, mends)])]
    return None


def _without_examples(
    after: list[ast.stmt], own: list[ast.stmt], wanted: Set[str]
) -> list[ast.stmt]:
    """Of the statements after the function, those that do not merely try it out."""
    shown, function = {*wanted, *_OF_AN_EXAMPLE}, binds(own[-1])
    kept: list[ast.stmt] = []
    spare: list[ast.stmt] = []
    for node in after:
        attributes = {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)}
        tries_it = bool(uses(node) & shown or attributes & _OF_AN_EXAMPLE)
        shown |= binds(node) if tries_it else set()
        is_spare = tries_it or isinstance(node, IMPORTS) or hides_a_builtin(node)
        (spare if is_spare and not binds(node) & function else kept).append(node)
    return kept + needed_by(own + kept, spare)
