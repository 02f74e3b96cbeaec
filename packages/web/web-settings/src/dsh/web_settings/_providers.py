"""Providers, their keys and the default model. A key only ever travels to the server."""

import os
import re

from dsh.agent import Agents
from dsh.core import Context, DshError, Home, Host
from dsh.credentials import Credentials
from dsh.llm import DefaultModel
from dsh.reload import Reloader
from dsh.screen import ProviderOption, missing_key, provider_options, set_up
from dsh.web import Form, Markup, Reply, Visit, Web, change_row

from ._files import templates

_COMPATIBLE = "llm-openai"  # the row that takes further servers


class _SetUp(Form, frozen=True):
    provider: str
    model: str = ""
    key: str = ""
    session: str = ""
    back: str = ""


class _Key(Form, frozen=True):
    name: str
    key: str | None = None  # None removes it


class _Server(Form, frozen=True):
    name: str
    url: str
    key: str = ""


def offer_providers(ctx: Context, web: Web) -> None:
    def choosing(visit: Visit) -> dict[str, object]:
        options, default = provider_options(ctx), ctx.require(DefaultModel).choice
        wanted = visit.url.query.get("provider", default.provider)
        chosen = next((it for it in options if it.name == wanted), options[0])
        return {"options": options, "default": default, "chosen": chosen}

    def source(option: ProviderOption) -> str:
        name = option.key_name or ""
        if os.environ.get(name, "").strip():
            return "environment"
        return "stored" if name in ctx.require(Credentials).stored() else ".env"

    @web.panel(ctx, slot="overlay")
    def first_run(visit: Visit) -> Markup | None:
        if visit.url.path != "/" or "later" in visit.url.query or not ctx.get(DefaultModel):
            return None
        agent = (agents := ctx.get(Agents)) and agents.live.get(visit.session_id or "")
        if not missing_key(ctx, agent.model if agent else None):
            return None
        return templates.draw("first_run.html", visit, **choosing(visit))

    @web.panel(ctx, "Default model", "settings")
    def default_model(visit: Visit) -> Markup:
        return templates.draw("default_model.html", visit, **choosing(visit))

    @web.panel(ctx, "Providers and keys", "settings")
    def keys(visit: Visit) -> Markup:
        return templates.draw("keys.html", visit, options=provider_options(ctx), source=source)

    @web.action(ctx, "settings.model")
    async def save_model(form: _SetUp) -> Reply:
        agent = ctx.require(Agents).live.get(form.session)
        set_up(ctx, form.provider, form.model, form.key, agent)
        web.changed()
        if reloader := ctx.get(Reloader):
            report = await reloader.reload([ctx.require(Home).patch])
            if not report.succeeded:
                raise DshError(report.text)
        return Reply(toast="Saved.", go=form.back)

    @web.action(ctx, "settings.key")
    async def save_key(form: _Key) -> Reply:
        if form.name not in (it.key_name for it in provider_options(ctx)):
            raise DshError(f"no provider uses the key {form.name!r}.")
        if form.key is not None and not form.key.strip():
            raise DshError("the key is empty. Paste it.")
        ctx.require(Credentials).store(form.name, form.key)
        web.changed()
        return Reply(toast="Saved." if form.key else "Removed.", go="/settings")

    @web.action(ctx, "settings.provider")
    async def add_server(form: _Server) -> Reply:
        name, url = form.name.strip(), form.url.strip()
        if not re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII):
            raise DshError("name it with letters, digits, dots and dashes, such as `openrouter`.")
        if not re.fullmatch(r"https?://[^\s/]+\S*", url):
            raise DshError("the base URL must start with http:// or https://.")
        key_name = f"{re.sub(r'[.-]', '_', name).upper()}_API_KEY"
        if any(name == it.name or key_name == it.key_name for it in provider_options(ctx)):
            raise DshError(f"there is a provider {name!r} already. Choose another name.")
        rows = ctx.require(Host).composition.rows
        config = {k: v for row in rows if row.id == _COMPATIBLE for k, v in row.config.items()}
        server = {"base_url": url} | ({"api_key_env": key_name} if form.key.strip() else {})
        if form.key.strip():
            ctx.require(Credentials).store(key_name, form.key)
        config["providers"] = {**config.get("providers", {}), name: server}
        await change_row(ctx, _COMPATIBLE, config=config)
        return Reply(toast="Saved.", go="/settings")
