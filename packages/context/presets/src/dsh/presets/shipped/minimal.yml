description: A persistent shell and an editor, with a one-line prompt.
prompt: You are a software engineer. Do the user's task with the shell and the editor.
tools: [bash, str_replace_editor]
rows:
  - id: tool-bash-persistent
  - id: tool-str-replace-editor
