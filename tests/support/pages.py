"""Runs that are worth a page or an export, and the page read back."""

import json
import re
import struct
import zlib
from html.parser import HTMLParser

from tests.support.judging import liking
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


def level_total(evals, per_topic=10):
    """Refunds fall from 100% to 70%, and shipping rises by as much."""
    topics = ["accounts", "refunds", "shipping"]
    rows = [
        {"id": f"T-{n}", "input": f"Say w{n}.", "ideal": f"w{n}.", "topic": topics[n // per_topic]}
        for n in range(3 * per_topic)
    ]
    lost = range(per_topic * 3 // 10)
    old, new = ({start * per_topic + n: "I can’t say" for n in lost} for start in (2, 1))
    return scripted(evals, rows, "eval.args.group_by=topic", old=old, new=new).sweep


def troubled(evals):
    """Sample 0 is right, 1 is wrong, 2 is unread, 3 is cut short, and 4 fails."""
    rows = [{"id": f"T-{n}", "input": f"What is {n} + 0?", "ideal": n} for n in range(5)]
    replies = ["It is 0.", "So the answer is 7.", "I don’t know", reply("First,\nadd 9", "length")]
    replies.append(failure(400, message="The region is closed."))
    evals.server.respond = lambda request: replies[int(request.text.split()[2])]
    return evals(evals.samples(rows, "numeric"), code=1).run


def of_an_application(evals):
    """A conversation with passages and a tool call, which passes one check and fails another."""
    evals.write(
        "bot.py",
        "def answer(asked):\n"
        "    found = ['Refunds take 5 days.', {'text': 'Ask by mail.', 'score': 0.5}]\n"
        "    calls = [{'name': 'look_up', 'arguments': {'order': 7}}]\n"
        "    return {'text': 'Soon.', 'passages': found, 'tool_calls': calls, 'route': 'faq'}\n",
    )
    checks = [{"contains": "5 days"}, {"tools_called": ["look_up"]}]
    rows = [{"id": "T-1", "turns": ["I sent it back.", "When do I get paid?"], "checks": checks}]
    rows.append({"id": "T-2", "input": "When?", "contains": "Soon"})
    return evals(evals.samples(rows, "checks").replace("model=m", "model=python/bot:answer")).run


_SHOP = '''
class Shop:
    def __init__(self):
        self._state = {"orders": {"7": {"refunded": 0}}}

    def look_up(self, order: int) -> str:
        """Find an order."""
        return "It cost 20."

    def refund(self, order: int, amount: int) -> str:
        """Pay money back."""
        self._state["orders"][str(order)]["refunded"] += amount
        return "Refunded."

    def note(self, key: str, text: str) -> str:
        """Write something down."""
        self._state[key] = text
        return text

    def state(self):
        return self._state


class Branch(Shop):
    pass
'''


def at_the_shop(evals, *repeats, more=""):
    """A customer asks for a refund. Each repeat lists the agent's texts and calls, in order."""
    customer = ["I want my money back.", "It is 7.", "###STOP###"]

    def respond(request):
        said = sum(message["role"] == "assistant" for message in request.messages)
        step = (repeats[request.body["seed"]] if request.body["model"] == "m" else customer)[said]
        return calling(step) if type(step) is tuple else step

    evals.server.respond = respond
    evals.write("shop.py", _SHOP)
    checks = [{"state": {"orders.7.refunded": 20}}]
    line = evals.samples(
        [{"id": "T-1", "persona": "You bought order 7.", "checks": checks}], "checks"
    )
    line += f" environment=python/shop:Shop user_model=u repeats={len(repeats)} model.params.seed=0"
    return evals(f"{line} {more}", code=None).run


def priced_suite(evals):
    """Three models on two evals. The dearer a model is, the more it gets right."""
    wrong = {"gpt-4o-mini": 20, "gpt-4o": 4, "gpt-4": 2}

    def respond(request):
        is_right = int(re.search(r"\d+", request.text)[0]) >= wrong[request.body["model"]]
        return reply(echo(request) if is_right else "No", model=request.body["model"])

    evals.server.respond = respond
    line = evals.samples(40, "match,includes").replace("model=m", f"model={','.join(wrong)}")
    return evals(f"-m {line}").sweep


def of_versus(evals):
    """B wins 0 to 11, A wins 12, 13 is a tie, and on 14 the judge takes whichever comes first."""
    pairs = [("cold", "warm")] * 12 + [("warm", "cold"), ("cool", "cold"), ("odd", "even")]
    rows = [{"input": f"Poem {n}", "reply_a": a, "reply_b": b} for n, (a, b) in enumerate(pairs)]
    fair = liking("warm")
    evals.server.respond = lambda r: "Verdict: FIRST" if "Poem 14" in r.text else fair(r)
    return evals(evals.samples(rows, "versus").replace("model=m", "judge=j")).run


def judged_sweep(evals, **wrong):
    """Each model gets its first rows wrong. The judge has no price, and no verdict on row 19."""

    def respond(request):
        name, number = request.body["model"], re.search(r"w(\d+)", str(request.messages))[1]
        if name == "j":
            return "Hard to say" if number == "19" else "No" if "Go away" in request.text else "Yes"
        return reply(echo(request) if int(number) >= wrong[name] else "Go away", model=name)

    evals.server.respond = respond
    evals.write("conf/modelgraded/mine.yaml", RUBRIC | {"prompt": "Polite? {input} {completion}"})
    rows = [{"id": f"T-{n}", "input": f"Say w{n}."} for n in range(30)]
    rows[-1]["must_pass"] = "maybe"
    line = evals.samples(rows, "classify").replace("model=m", f"model={','.join(wrong)}")
    line += " judge=j modelgraded=mine eval.args.system_prompt=Smile. --config-dir conf"
    return evals(f"-m {line}").sweep


#: The dearest is a little better than the cheapest, and both are far better than the baseline.
CLOSE_RACE = {"gpt-3.5-turbo": 15, "gpt-4o-mini": 2, "gpt-4": 0}


def stopped_early(evals):
    """The folders of a baseline and of a run that raced it."""
    evals.server.respond = lambda request: echo(request) if request.body["model"] == "n" else "No"
    baseline = evals(evals.samples(80)).run
    return f"{baseline} {evals(f'rerun={baseline} model=n until=settled concurrency=1').run}"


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
        rows = [row for row in self.data["views"][view]["rows"] if tag in (None, *row["tags"])]
        places = [row["sides"][side] for row in rows]
        return [None if place is None else self.data["samples"][place] for place in places]

    def texts(self, field, *args, **options):
        samples = self.samples(*args, **options)
        return [sample and self.data["texts"][sample[field]] for sample in samples]

    def conversation(self, sample, part="turns"):
        """Each turn's kind, title and text."""
        texts, turns = self.data["texts"], sample["repeats"][sample["opening"]][part]
        return [
            (kind, texts[title], self.data["images" if kind == "image" else "texts"][content])
            for kind, title, content, *_ in map(self.data["turns"].__getitem__, turns)
        ]

    def rows(self, tag, view=0):
        """What each of them says of how it changed, by its own id."""
        texts, rows = self.data["texts"], self.data["views"][view]["rows"]
        remarks = [texts[r["remark"]] if "remark" in r else None for r in rows if tag in r["tags"]]
        return dict(zip(self.texts("name", tag, view), remarks, strict=True))
