"""Lists, installs and removes skills."""
