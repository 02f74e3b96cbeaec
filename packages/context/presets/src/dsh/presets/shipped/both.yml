description: The standard tools, and run_code beside them.
rows:
  - {id: tool-code, config: {direct: true}}
