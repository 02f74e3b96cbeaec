description: The base rows and no app, for programs and tests that embed dsh.
bundles: [dsh-base]
