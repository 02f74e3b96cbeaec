"""Brings the Codex program, which the row `subagent-codex` runs if there is none on PATH."""
