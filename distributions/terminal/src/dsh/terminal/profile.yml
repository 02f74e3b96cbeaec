description: The terminal app.
bundles: [dsh-base, dsh-terminal]
