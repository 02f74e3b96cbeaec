description: Runs one task and prints the answer.
bundles: [dsh-base, dsh-headless]
# The first request follows at once, and half of this import is loading CA certificates.
preload: [aiohttp]
