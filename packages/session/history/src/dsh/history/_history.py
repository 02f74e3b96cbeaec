"""The messages that the model sees.

Invariant, whatever lines the log has lost: each call but those of the last reply is followed by
exactly one result, and no result lacks its call.
"""

from bisect import bisect_left, bisect_right
from typing import Any

from dsh.llm import AssistantMessage, Call, Message, Text, ToolMessage, UserMessage
from dsh.session import Event

from ._records import AssistantSaid, HistoryEdited, ToolReturned, UserSaid

NOT_STARTED = "This call was not started, because the turn ended first."
OUTCOME_UNKNOWN = (
    "The harness stopped during this call, so its outcome is unknown. "
    "Check its effects before repeating it."
)


def failed(call: Call, text: str) -> ToolMessage:
    return ToolMessage(call.id, call.name, (Text(f"Error: {text}"),), is_error=True)


class History:
    READS = (UserSaid, AssistantSaid, ToolReturned, HistoryEdited)

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.seqs: list[int] = []  # of the event that each message came from
        self.open_calls: dict[str, Call] = {}
        self.call_ids: set[str] = set()
        self.context: dict[str, UserMessage] = {}  # the last message of each source
        self.generation = 0  # rises when messages change other than by appending
        self.cache: dict[str, Any] = {}  # for `Request.cache`; emptied with each generation

    def apply(self, event: Event[UserSaid | AssistantSaid | ToolReturned | HistoryEdited]) -> None:
        if isinstance(record := event.data, HistoryEdited):
            self._edit(record)
        else:
            self._add(event.seq, record.message)

    def _add(self, seq: int, message: Message) -> None:
        if isinstance(message, ToolMessage):
            if self.open_calls.pop(message.call_id, None) is None:
                return
        else:
            for call in list(self.open_calls.values()):
                self._add(self.seqs[-1], failed(call, OUTCOME_UNKNOWN))
            if isinstance(message, AssistantMessage):
                self.open_calls = {call.id: call for call in message.calls}
                self.call_ids.update(self.open_calls)
            else:
                self.context[message.source] = message
        self.messages.append(message)
        self.seqs.append(seq)

    def _edit(self, edit: HistoryEdited) -> None:
        seqs, messages = list(self.seqs), list(self.messages)
        for splice in edit.splices:
            span = slice(bisect_left(seqs, splice.first), bisect_right(seqs, splice.last))
            seqs[span] = [entry.seq for entry in splice.entries]
            messages[span] = [entry.message for entry in splice.entries]
        self.messages, self.seqs, self.open_calls, self.context = [], [], {}, {}
        self.call_ids, self.cache = set(), {}
        self.generation += 1
        for seq, message in zip(seqs, messages, strict=True):
            self._add(seq, message)
