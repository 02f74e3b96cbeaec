description: Serves a program over JSON-RPC on stdin and stdout.
bundles: [dsh-base, dsh-sdk]
