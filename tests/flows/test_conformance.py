"""What every flow promises. A flow is tested here as soon as it is among `flows.__all__`.

It runs on its case in `tests/faults/cases.py`, or with none there, on a matrix or a graph with its
defaults. The answers are compared with an undisturbed run's, which other tests hold to oracles.
"""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from outcore import flows
from outcore.chunked import BudgetError, InputError, OutputError
from outcore.flows.cli import main
from outcore.flows.spec import COMMON, Choice, Number, Switch, Whole, commands
from tests.faults.cases import CASES, SPECS, Answers, assert_same, make_inputs
from tests.faults.test_resuming import stopping
from tests.support import within

FIRST_CASE = {case.flow: name for name, case in reversed(CASES.items())}
WRITERS = [FIRST_CASE[name] for name, spec in SPECS.items() if spec.writes]
COMMANDS = [name for name in WRITERS if CASES[name].has_command]
READERS = {".parquet": pd.read_parquet, "/": pd.read_parquet, ".csv": pd.read_csv, ".npy": np.load}


@pytest.fixture(scope="module")
def small(one, tmp_path_factory):
    """Answers for inputs that take no time."""
    make_inputs(inputs := tmp_path_factory.mktemp("small"), scale=0.01, **one)
    return Answers(inputs, **one)


def placeholders(spec):
    """A value for each argument that must be given, which is refused before any is used."""
    parameters = spec.signature.parameters.values()
    return {p.name: "absent" for p in parameters if p.default is p.empty and p.name != "options"}


def budget_named(refusal):
    named = re.findall(
        r"--((?:gpu-)?memory) (\d+(?:\.\d+)?\w*)", str(refusal).partition("at least")[2]
    )
    return {flag.replace("-", "_"): size for flag, size in named}


def test_the_command_reads_the_specs_that_python_has():
    declared = {spec.name: spec for spec in SPECS.values() if spec.summary}
    assert declared.keys() == commands().keys()
    for name, spec in commands().items():
        assert spec.own.keys() - spec.flags.keys() <= {"say"}
        found = {key: option.flag() for key, option in spec.flags.items()}
        assert found == {key: option.flag() for key, option in declared[name].flags.items()}


@pytest.mark.parametrize("name", SPECS)
def test_an_unknown_option_is_named(name, capsys):
    spec = SPECS[name]
    with pytest.raises(TypeError, match="'no_such'"):
        getattr(flows, name)(**placeholders(spec), no_such=1)
    if spec.summary:
        words = [spec.name]
        for argument in placeholders(spec):
            words += ["absent"] if argument in ("data", "path") else [f"--{argument}=absent"]
        with pytest.raises(SystemExit, match="2"):
            main([*words, "--no-such"])
        assert "unrecognized arguments: --no-such" in capsys.readouterr().err


@pytest.mark.parametrize("name", [name for name in SPECS if SPECS[name].reads != "flow file"])
def test_text_passes_for_no_switch_number_or_choice(name):
    spec = SPECS[name]
    for option in (COMMON | spec.of_edges | spec.own).values():
        if isinstance(option, Switch):
            message = f"{option.name}='false' will not do"
        elif isinstance(option, Whole | Number | Choice) and option.checked:
            message = f"{option.label} '?false'? (will not do|is not known)"
        else:
            continue
        with pytest.raises(InputError, match=message):
            getattr(flows, name)(**placeholders(spec) | {option.name: "false"})


@pytest.mark.parametrize("name", [name for name in WRITERS if not CASES[name].in_place])
def test_each_format_holds_the_answer_for_other_programs(name, small, one, tmp_path):
    expected = small[name]
    has_text = any(values.dtype.kind == "O" for values in expected.values())
    for format, read in READERS.items():
        case = replace(CASES[name], out=f"out{format}")
        case.prepare(small.inputs, folder := tmp_path / format.strip("./").ljust(1, "_"))
        if format == ".npy" and has_text:
            with pytest.raises(InputError, match=r"\.npy|NumPy array"):
                case.run(small.inputs, folder, **one)
            continue
        result = case.run(small.inputs, folder, **one)
        assert isinstance(result, case.spec.result)
        assert {path.name for path in folder.iterdir()} - {"in"} == {result.path.name}
        found = pd.DataFrame(read(result.path))
        if isinstance(result, flows.MatrixResult):
            assert_same({"values": found.to_numpy()}, expected)
            continue
        if isinstance(result, flows.GraphResult):
            found = found.sort_values(list(found))
        if ".npy" not in format + CASES[name].out:  # a plain array has no names
            assert list(found) == list(expected)
        columns = (found[column].to_numpy() for column in found)
        assert_same(dict(zip(expected, columns, strict=True)), expected)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_plan_makes_nothing_and_json_reports_the_run(name, small, one, tmp_path, capsys):
    case = CASES[name]
    case.prepare(small.inputs, tmp_path)
    words = case.command(small.inputs, tmp_path, **within("4MiB", one), json=True)
    before = set(tmp_path.rglob("*"))
    assert main([*words, "--plan"]) == 0
    assert set(tmp_path.rglob("*")) == before
    plan = json.loads(capsys.readouterr().out)

    assert main(words) == 0
    report = json.loads(capsys.readouterr().out)
    assert plan["flow"] == report["flow"] == case.spec.name
    assert plan["planned_bytes"] <= 4 << 20
    assert report["peak_bytes"] <= report["planned_bytes"] <= 4 << 20
    if not any("later" in remark for remark in plan["remarks"]):  # a partial plan says so
        assert (plan["units"], plan["planned_bytes"]) == (report["units"], report["planned_bytes"])
    assert_same(case.answer(tmp_path), small[name])


@pytest.mark.parametrize("name", WRITERS)
def test_a_refusal_leads_to_a_budget_that_does(name, small, one, tmp_path):
    case, options = CASES[name], within("1KiB", one)
    case.prepare(small.inputs, tmp_path)
    with pytest.raises(BudgetError) as refusal:
        case.run(small.inputs, tmp_path, **options)
    options |= budget_named(refusal.value)
    try:
        case.run(small.inputs, tmp_path, **options)
    except BudgetError as second:  # a graph's size is known only after its first pass
        assert case.in_place or (case.spec.of_edges and not case.input.endswith(".zarr"))
        case.run(small.inputs, tmp_path, **options | budget_named(second))
    assert_same(case.answer(tmp_path), small[name])


@pytest.mark.parametrize("name", CASES)
def test_each_run_goes_on_from_the_last_on_other_workers(name, answers, three, tmp_path):
    case, inputs = CASES[name], answers.inputs
    case.prepare(inputs, tmp_path)
    for turn in range(60):
        try:
            with stopping(1 + turn, checkpoints_to_a_step=max(1, turn - 2)):
                options = within("2MiB", three) | {"workers": (3, 1, 2)[turn % 3]}
                report = case.run(inputs, tmp_path, **options).report
            break
        except OutputError as error:
            assert "No space" in str(error)
            assert case.in_place or not (tmp_path / case.out).exists()
    assert 0 < turn < 59 and report.units_resumed
    assert report.peak_bytes <= report.planned_bytes <= 2 << 20
    assert not any("starting again" in notice for notice in report.notices)
    assert_same(case.answer(tmp_path), answers[name])
    assert not [*tmp_path.glob("*.partial"), *tmp_path.rglob("*.draft")]
    if case.out.endswith(".zarr"):
        assert flows.verify(tmp_path / case.out, **three).facts["chunks"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_batch_step_runs_once(name, small, one, tmp_path):
    case, file = CASES[name], tmp_path / "flow.toml"
    case.prepare(small.inputs, tmp_path)
    step = case.step(small.inputs, tmp_path)
    file.write_text(f"{step}\nno-such = 1")
    with pytest.raises(InputError, match=f"`no-such` is not a key of {case.spec.name}"):
        flows.run(file, **one)
    file.write_text(step)
    assert flows.run(file, **one).steps == {"only": "ran"}
    assert_same(case.answer(tmp_path), small[name])
    assert flows.run(file, **one).steps == {"only": "skipped"}
