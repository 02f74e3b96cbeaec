description: The standard tools, and tools with which the model inspects and extends dsh itself.
rows:
  - id: tool-cordis
