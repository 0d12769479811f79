"""The application: settings, command line, intake, commands and delivery."""
