# A row's `name` is its id unless it says otherwise. Row order is the order of tools and prompt
# sections; when a row starts is up to the services that it needs.
- insert:
    # Sessions
    - id: session
    - id: session-persistence-jsonl
    - id: invariants
    - id: attachments

    # Models
    - id: llm
    - id: http
    - id: credentials
    - id: llm-deepseek
    - id: llm-openai
    - id: llm-anthropic
    - id: llm-retry
    - id: reply-retry
    - id: agent-default-model

    # Agents
    - id: agent
    - {id: agent-loop, name: loop-react}
    - id: request
    - id: tools
    - id: system-prompt
    - id: persona
    - id: commands
    - {id: approval, guard: true}
    - id: tool-ask-user
    - id: session-commands

    # Files, processes and the sandbox
    - id: fs-local
    - id: subprocess-local
    - {id: sandbox, guard: true}
    - {id: sandbox-policy, guard: true}
    - {id: permission, guard: true}
    - id: approval-rules
    - {id: git-guard, guard: true}
    - {id: read-before-write, guard: true}
    - id: spill-local
    - id: spill-policy
    - id: jobs
    - id: shell-bash
    - id: tool-fs
    - id: tool-fs-search
    - id: tool-bash
    - id: tool-jobs

    # Context and long runs
    - id: presets
    - id: budget
    - id: surroundings
    - id: agent-instructions
    - id: skills
    - id: tool-image
    - id: compaction-basic
    - id: repeat-guard
    - id: tool-todo
    - {id: plan-mode, guard: true}
    - id: goal
    - id: schedule
    - id: telemetry

    # More tools
    - id: code-runtime
    - id: web-search
    - id: web-search-deepseek
    - id: web-search-exa
    - id: web-search-perplexity
    - id: tool-web
    - {id: tool-terminal, disabled: true}
    - {id: tool-bash-persistent, disabled: true}
    - {id: tool-pwsh, disabled: true}
    - {id: tool-lsp, disabled: true}

    # Delegation and protocols
    - id: subagents
    - id: subagent-worktree
    - id: subagent-local
    - id: tool-subagent
    - id: tool-workflow
    - id: command-agents
    - id: mcp
    - {id: hooks, guard: true}

    # What the log makes possible
    - id: session-index
    - id: rewind
    - id: log-commands
    - {id: session-title-llm, disabled: true}
    - {id: tool-session-query, disabled: true}

    # Live plugins
    - id: hmr
