- insert:
    - id: terminal
- id: hmr
  config: {watch: true}
