description: Serves an editor over the Agent Client Protocol.
bundles: [dsh-base, dsh-acp]
