# The bot's config.yaml: see docs/reference/settings.md. Write a secret as $NAME, for that key of the Secret.
sandbox:
  containers: 32 # pods for each worker
