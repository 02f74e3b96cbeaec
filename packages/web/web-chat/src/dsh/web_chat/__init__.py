"""The web app's conversation: the chat, what it asks of the person, and the list of sessions."""

from ._activity import web_activity
from ._chat import web_chat
from ._prompts import web_prompts
from ._sessions import web_sessions

__all__ = ["web_activity", "web_chat", "web_prompts", "web_sessions"]
