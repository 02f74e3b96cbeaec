description: Runs one task and prints the answer.
bundles: [dsh-base, dsh-headless]
