"""Brings Claude Code, which the row `subagent-claude-code` runs if there is none on PATH."""
