"""What an HTTP route is made of. The gateway and the features define routes with it."""
