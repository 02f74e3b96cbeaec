"""Other programs as subagents. Each public module is one provider."""
