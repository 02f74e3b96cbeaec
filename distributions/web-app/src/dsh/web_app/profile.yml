description: Serves dsh to a browser.
bundles: [dsh-base, dsh-web-app]
