description: The standard tools, called from Python scripts through run_code.
rows:
  - id: tool-code
