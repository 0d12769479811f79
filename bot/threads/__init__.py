"""All that the gateway and the embedded client can do, with no word of HTTP."""
