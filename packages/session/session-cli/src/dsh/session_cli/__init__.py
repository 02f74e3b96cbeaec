"""What people do with logs: `dsh session` (in _group), and slash commands (in _slash)."""
