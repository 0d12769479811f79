"""An example plugin for Chital, with one tool and one chat command."""
