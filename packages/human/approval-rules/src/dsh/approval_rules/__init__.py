"""Lasting answers to requests for approval. The user sees each rule before choosing it."""

import msgspec

from dsh.approval import (
    DENY,
    ONCE,
    ApprovalRequest,
    ApprovalRules,
    Choice,
    Decision,
    approval_request,
)
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, Home, Next, plugin
from dsh.workplace import PERMISSIONS

from ._rules import Rule, RuleAdded, SessionRules, needs_of
from ._store import Store

__all__ = ["Rule", "RuleAdded", "approval_rules"]


@plugin
def approval_rules(ctx: Context, home: Home, commands: Commands | None) -> ApprovalRules:
    """Offers "this session" and "always" with an approval, and answers by those rules."""
    store = Store(home)

    @ctx.on(approval_request, priority=100)
    async def by_rule(next: Next[ApprovalRequest, Decision], request: ApprovalRequest) -> Decision:
        agent = request.agent
        if not agent or request.grant not in PERMISSIONS or request.choices != (ONCE, DENY):
            return await next(request)
        if not (needs := needs_of(request, agent)):
            return await next(request)
        root, can_save = agent.root, True
        rules = list(root.session.project(SessionRules).rules)
        try:
            rules += store.load()
        except DshError as error:
            root.notify(str(error), warning=True)
            can_save = False
        missing = [it for it in needs if not any(rule.covers(it.exact) for rule in rules)]
        if not missing:
            return Decision(Choice("rule", "Allowed by a rule"))
        offered = tuple(dict.fromkeys(it.offered for it in missing))
        text = f"{', '.join(rule.subject for rule in offered)}{offered[0].scope}"
        session = Choice("session", f"Allow for this session: {text}")
        always = Choice("always", f"Always allow: {text}")
        choices = (ONCE, session, *[always] * can_save, DENY)
        decision = await next(msgspec.structs.replace(request, choices=choices))
        if decision.choice == session:
            root.session.append(RuleAdded(offered))
        elif decision.choice == always:
            try:
                store.add(offered)
            except DshError as error:
                root.notify(str(error), warning=True)
        return decision

    async def rules(invocation: Invocation) -> str:
        """List the saved approval rules, or remove one."""
        match invocation.argument.split():
            case []:
                rows = [f"    {it.id}  {' '.join(it.text.splitlines())}" for it in store.saved()]
                return "\n".join(rows) or "No rule is saved."
            case ["remove", rule_id]:
                store.remove(rule_id)
                return "Removed."
            case _:
                raise DshError("type /rules, or /rules remove ID.")

    if commands:
        commands.register(ctx, usage="[remove ID]")(rules)
    return store
