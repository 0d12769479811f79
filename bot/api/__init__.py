"""The building blocks of HTTP routes, used by the gateway and by the features."""
