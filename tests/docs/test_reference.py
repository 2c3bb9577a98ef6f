"""What the manual names exists, and what exists is in the manual."""

import inspect
import json
import re

import pytest
from fastapi.testclient import TestClient
from typer.main import get_command

import napari_shir
from manual import DOCS, PAGES, REPOSITORY, blocks, code_spans, name_of, prose, shir_lines
from napari_shir import Engine
from napari_shir.api import Diagnosis, Match, Recommendation
from napari_shir.cli import app
from shir_server.app import create_app

SHIR = get_command(app)
REFERENCE = DOCS / "reference"
NAPARIS_OWN = {
    *("File", "Open", "Open Sample", "Save Selected Layers", "Render Layers Asynchronously"),
    *("Plugins", "Install/Uninstall Plugins…", "Install", "Similar cases (SHIR)"),
}


def commands(group=SHIR, prefix="shir"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def resolve(words):
    """The command that the first words name, and the other words."""
    command = SHIR
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def options_of(command):
    shown = [p for p in command.params if p.param_type_name == "option" and not p.hidden]
    return {name for option in shown for name in (*option.opts, *option.secondary_opts)}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)) - {"--help"}


@pytest.mark.parametrize("page", [page for page in PAGES if shir_lines(page)], ids=name_of)
def test_each_command_line_parses(page):
    for line in shir_lines(page):
        command, arguments = resolve(line)
        command.make_context(command.name, arguments)


def test_a_command_named_in_a_sentence_has_the_options_that_it_is_given():
    spans = [span for page in PAGES for span in code_spans(prose(page)) if span.startswith("shir ")]
    assert spans
    for span in spans:
        command, _ = resolve(span.split()[1:])
        assert options_in(span) <= options_of(command), span


def test_the_reference_has_each_command_with_exactly_its_options():
    _, *parts = re.split(r"^## `(.*)`$", prose(REFERENCE / "commands.md"), flags=re.MULTILINE)
    documented = {
        name: options_in(" ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)))
        for name, section in zip(parts[::2], parts[1::2], strict=True)
    }
    assert documented == {name: options_of(command) for name, command in commands()}


def test_the_python_reference_has_the_public_names_and_a_results_fields():
    named = set(re.findall(r"\w+", " ".join(code_spans(prose(REFERENCE / "python.md")))))
    fields = {field for kind in (Recommendation, Match, Diagnosis) for field in kind.model_fields}
    assert {*napari_shir.__all__, *fields} <= named


def test_the_python_reference_has_each_method_of_engine_with_its_arguments():
    calls = re.findall(r"`engine\.(\w+)\((.*?)\)`", prose(REFERENCE / "python.md"))
    assert dict(calls) == {
        name: ", ".join(list(inspect.signature(method).parameters)[1:])
        for name, method in inspect.getmembers(Engine, inspect.isfunction)
        if not name.startswith("_")
    }


def test_the_http_reference_has_exactly_the_servers_routes(untrained_library):
    routes = create_app(Engine(untrained_library), "token").routes
    served = {f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}}
    assert set(re.findall(r"`([A-Z]+ /\S*)`", prose(REFERENCE / "http.md"))) == served


def test_the_http_example_is_a_request_that_the_server_answers(untrained_library):
    (example,) = blocks(REFERENCE / "http.md", "json")
    request = json.loads(example)
    client = TestClient(create_app(Engine(untrained_library), "token"), "http://localhost")
    reply = client.post("/v1/recommend", json=request, headers={"Authorization": "Bearer token"})
    assert reply.status_code == 200, reply.text
    assert len(reply.json()["matches"]) == request["top"]


def test_each_control_in_bold_is_one_that_the_viewer_has():
    files = (REPOSITORY / "src/napari_shir/viewer").rglob("*.py")
    source = "".join(file.read_text("utf-8") for file in files)
    pages = [page for page in PAGES if page.parent.name not in ("studies", "contributing")]
    bold = re.findall(r"\*\*(.+?)\*\*", " ".join("".join(map(prose, pages)).split()))
    controls = {part for text in bold if not text.endswith(".") for part in text.split(" > ")}
    assert "Look next" in controls
    assert not {
        c for c in controls - NAPARIS_OWN if not re.search(f'"{re.escape(c)}( ▾)?"', source)
    }
