description: A scripted model fixes a failing test in a throw-away folder. Needs no key.
bundles: [dsh-base, dsh-headless]
patch:
  - insert:
      - id: demo
  - id: headless
    config: {task: [Make the tests pass.]}
