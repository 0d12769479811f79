"""The settings of picture and video generation."""
