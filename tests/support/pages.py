"""Runs that are worth a page or an export, and the page read back."""

import json
import re
import struct
import zlib
from html.parser import HTMLParser

from tests.support.server import calling, echo, failure, reply

MARKUP = [
    "<script>document.title = 'ran'</script>",
    "</script><img src=x onerror=\"document.title = 'ran'\">",
    "<!--<script>",
    "{{ 7 * 7 }} &amp; <b>bold</b>",
    "\x1b[31mred\x1b]0;title\x07 \x9b2J \u202egnorw",
]
RUBRIC = {
    "prompt": "Q: {input} A: {completion}",
    "choice_strings": ["Yes", "Partly", "No"],
    "choice_scores": {"Yes": 1, "Partly": 0.5, "No": 0},
    "input_outputs": {"input": "completion"},
}


def png(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xd0\x40\x30" * width) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def scripted(evals, rows=12, overrides="", **models):
    """A sweep. Each model is right, but for the replies that it maps a sample's number to."""

    def respond(request):
        number = int(re.search(r"\d+", request.text)[0])
        return models[request.body["model"]].get(number, echo(request))

    evals.server.respond = respond
    line = evals.samples(rows).replace("model=m", f"model={','.join(models)}")
    return evals(f"-m {line} {overrides}", code=None)


def flipped(evals):
    """Samples 0 to 7 are fixed, 8 is broken, 9 is wrong in both, and B fails on 10."""
    old = dict.fromkeys([*range(8), 9], "No idea")
    return scripted(evals, 60, old=old, new={8: "Pardon?", 9: "Nine", 10: failure(400)})


def judged(evals):
    verdicts = ["It holds up.\nYes", "Half of it.\nPartly", "Hard to say", "<think>Hm</think>No"]

    def judge(request):
        return "Still hard" if request.messages[1:] else verdicts[int(request.text[8])]

    evals.server.respond = lambda r: judge(r) if r.body["model"] == "j" else echo(r)
    evals.write("conf/modelgraded/mine.yaml", RUBRIC)
    return evals(evals.samples(4, "classify") + " judge=j modelgraded=mine --config-dir conf").run


def with_tools_and_images(evals, remote_image):
    evals.write("sums.py", 'def add(a: int, b: int) -> int:\n    """Add."""\n    return a + b\n')
    evals.write("red.png", png(120, 60))
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in ("red.png", remote_image)]
    content = [{"type": "text", "text": "Add 2 and 3."}, *parts]
    steps = {
        1: calling(("add", {"a": 2})),
        3: calling(("add", {"a": 2, "b": 3})),
        5: reply("<think>The tool said so.</think>5"),
    }
    evals.server.respond = lambda request: steps[len(request.messages)]
    line = evals.samples([{"input": [{"role": "user", "content": content}], "ideal": "5"}])
    line += " solver=tools solver.args.functions=[sums:add]"
    return evals(line, env={"PYTHONPATH": _path_with(evals, ".")}).run


def _path_with(evals, folder):
    return ":".join(filter(None, [folder, evals.env.get("PYTHONPATH")]))


def with_markup(evals):
    """Markup in every place that a user or a model can write to."""
    rows = [{"input": f"{n} {t}", "ideal": t, "id": t, "kind": t} for n, t in enumerate(MARKUP)]
    evals.server.respond = lambda r: reply(
        MARKUP[int(r.text[0])], model=MARKUP[1] + r.body["model"]
    )
    line = evals.samples(rows) + " eval.args.group_by=kind"
    first = evals(line).run
    evals.write("prompt.txt", "\n".join(MARKUP))
    changed = "model=n eval.args.system_prompt=prompt.txt"
    return first, evals(line.replace("model=m", changed)).run


def foreign_log(evals, name, events, report=None):
    """A log as openai/evals writes it. Each event is a sample's number, a type and data."""
    spec = {"completion_fns": [name], "eval_name": "old.dev.v0", "run_id": name, "run_config": {}}
    lines = [
        {"run_id": name, "event_id": n, "sample_id": f"old.dev.{i}", "type": type, "data": data}
        for n, (i, type, data) in enumerate(events)
    ]
    ending = [{"final_report": report}] if report else []
    return evals.write(f"{name}.jsonl", [{"spec": spec}, *ending, *lines]).name


class Page(HTMLParser):
    """What `evals report` wrote."""

    def __init__(self, evals, arguments):
        super().__init__()
        assert evals(f"report {arguments} -o page.html").out == "page.html\n"
        self.path = evals.path / "page.html"
        self.source = self.path.read_text("utf-8")
        self.tags, self._pieces, self.data = [], [], None
        self.feed(self.source)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._pieces.append("" if tag == "mark" else " ")

    def handle_data(self, text):
        if self.cdata_elem == "script" and self.tags[-1][1].get("id") == "data":
            self.data = json.loads(text)
        elif self.cdata_elem is None:
            self._pieces.append(text)

    def samples(self, tag=None, view=0, side=-1):
        rows = [row for row in self.data["views"][view] if tag in (None, *row["tags"])]
        places = [row["sides"][side] for row in rows]
        return [None if place is None else self.data["samples"][place] for place in places]

    def texts(self, field, *args, **options):
        samples = self.samples(*args, **options)
        return [sample and self.data["texts"][sample[field]] for sample in samples]

    def conversation(self, sample):
        """Each turn's kind, title and text."""
        texts, turns = self.data["texts"], sample["repeats"][sample["typical"]]["turns"]
        return [
            (kind, texts[title], self.data["images" if kind == "image" else "texts"][content])
            for kind, title, content in map(self.data["turns"].__getitem__, turns)
        ]
