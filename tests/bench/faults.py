"""A hundred SIGKILLs at seeded moments: of a worker and of the whole command, in turn."""

from collections import Counter
from itertools import cycle
from random import Random

from tests.faults.cases import CASES, Answers, make_inputs
from tests.faults.kills import Killer


def run(bench):
    options, landed = {"device": "cpu", "memory": "4MiB"}, Counter()
    make_inputs(inputs := bench.folder, scale=2, **options)
    answers = Answers(inputs, device="cpu")
    _ = [answers[name] for name in CASES]
    names = {"worker": cycle(CASES), "command": cycle(n for n in CASES if CASES[n].has_command)}
    with Killer.started(answers, bench.folder / "runs", Random(0), **options) as killer:
        while landed.total() < bench.pick(100, 100, 6):
            victim = "command" if landed.total() % 2 else "worker"
            name = next(names[victim])
            while not getattr(killer, f"kill_{victim}")(name):  # it had finished already
                pass
            landed[victim] += 1
            print(f"{landed.total()}: a {victim} in {name}", flush=True)
    print(f"{dict(landed)}: every answer was right, and nothing half-written opened.")
