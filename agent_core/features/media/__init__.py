"""Pictures and video from an OpenAI-compatible endpoint, called from outside the sandbox."""
