"""The approval rules that were chosen with "always"."""

from dsh.approval import ApprovalRules
from dsh.core import Context
from dsh.web import Form, Markup, Reply, Visit, Web

from ._files import templates


class _Rule(Form, frozen=True):
    id: str


def offer_rules(ctx: Context, web: Web) -> None:
    @web.panel(ctx, "Approval rules", "settings")
    def rules(visit: Visit) -> Markup | None:
        visit.watch("prompts")
        known = ctx.get(ApprovalRules)
        return templates.draw("rules.html", visit, rules=known.saved()) if known else None

    @web.action(ctx, "settings.forget-rule")
    async def forget(form: _Rule) -> Reply:
        ctx.require(ApprovalRules).remove(form.id)
        web.changed("settings")
        return Reply(toast="Removed.")
