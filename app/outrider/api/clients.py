"""What to give each program so that it uses the API."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str  # ends with /v1
    model: str
    context: int | None  # known once the model is loaded
    needs_key: bool

    @property
    def root(self) -> str:
        return self.url.removesuffix("/v1")

    @property
    def key(self) -> str:
        """The real one stays off the screen. Most programs insist on having some."""
        return "YOUR_KEY" if self.needs_key else "none"


class Recipe(NamedTuple):
    instruction: str
    text: str


_RUN = "Run this in your project's folder."


def _command(variables: Mapping[str, object], *lines: tuple[str, ...]) -> str:
    """For PowerShell on Windows, and elsewhere for sh. A value of None is left out."""
    values = {name: str(value) for name, value in variables.items() if value is not None}
    if sys.platform == "win32":
        command = " `\n  ".join(" ".join(map(_for_powershell, line)) for line in lines)
        return (
            "".join(f"$env:{name} = {_for_powershell(value)}\n" for name, value in values.items())
            + f"& {command}"
        )
    setting = "".join(f"{name}={shlex.quote(value)} \\\n" for name, value in values.items())
    return setting + " \\\n  ".join(map(shlex.join, lines))


def _for_powershell(word: str) -> str:
    return "'" + "".join(each * 2 if each in "'‘’‚‛" else each for each in word) + "'"


def _quoted(text: str) -> str:
    """For YAML."""
    return json.dumps(text, ensure_ascii=False)


def _claude_code(api: Endpoint) -> Recipe:
    """It is not told the context: it keeps so much of one in reserve that it would compact at every turn."""
    variables = {
        "ANTHROPIC_BASE_URL": api.root,
        "ANTHROPIC_AUTH_TOKEN": api.key,
        "ANTHROPIC_MODEL": api.model,
    }
    return Recipe(_RUN, _command(variables, ("claude",)))


def _codex(api: Endpoint) -> Recipe:
    provider = {"name": "Outrider", "base_url": api.url, "env_key": "OUTRIDER_API_KEY"}
    settings = [
        "model_provider=outrider",
        *(f"model_providers.outrider.{key}={value}" for key, value in provider.items()),
    ]
    settings += [f"model_context_window={api.context}"] if api.context else []
    lines = ("codex", f"--model={api.model}"), *(("-c", each) for each in settings)
    return Recipe(_RUN, _command({"OUTRIDER_API_KEY": api.key}, *lines))


def _aider(api: Endpoint) -> Recipe:
    variables = {"OPENAI_API_BASE": api.url, "OPENAI_API_KEY": api.key}
    return Recipe(_RUN, _command(variables, ("aider", f"--model=openai/{api.model}")))


def _continue(api: Endpoint) -> Recipe:
    lines = ["- name: Outrider", "provider: openai", f"model: {_quoted(api.model)}"]
    lines += [f"apiBase: {api.url}", f"apiKey: {api.key}"]
    return Recipe("Add this to the models of its config.yaml.", "\n  ".join(lines))


def _llm(api: Endpoint) -> Recipe:
    lines = ["- model_id: outrider", f"model_name: {_quoted(api.model)}", f"api_base: {api.url}"]
    lines += ["supports_schema: true", "supports_tools: true", *["api_key_name: outrider"] * api.needs_key]
    then = "llm keys set outrider, and " * api.needs_key + "llm -m outrider"
    return Recipe(f"Add this to its extra-openai-models.yaml, then run {then}.", "\n  ".join(lines))


def _llama_vim(api: Endpoint) -> Recipe:
    settings = {"endpoint_fim": f"{api.root}/infill", "model_fim": api.model, "api_key": api.key}
    text = f"let g:llama_config = {json.dumps(settings, ensure_ascii=False)}"
    return Recipe("Add this to your vimrc. The model needs fill-in-the-middle tokens.", text)


def _open_webui(api: Endpoint) -> Recipe:
    instruction = (
        "Add an OpenAI connection in its settings. From Docker Desktop, write host.docker.internal for this "
        "computer, and add that name to Allowed hosts under Port and access."
    )
    return Recipe(instruction, f"URL: {api.url}\nKey: {api.key}")


def _any_other(api: Endpoint) -> Recipe:
    context = f"\nContext window: {api.context}" if api.context else ""
    text = f"Base URL: {api.url}\nAPI key: {api.key}\nModel: {api.model}{context}"
    return Recipe("Choose the provider that it calls OpenAI-compatible, and give it these.", text)


CLIENTS: dict[str, Callable[[Endpoint], Recipe]] = {
    "Claude Code": _claude_code,
    "Codex CLI": _codex,
    "aider": _aider,
    "Continue": _continue,
    "llm": _llm,
    "llama.vim": _llama_vim,
    "Open WebUI": _open_webui,
    "Cline, or any other": _any_other,
}
