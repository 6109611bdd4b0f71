"""Installing MXNet and getting it to load. This file imports nothing: it runs while MXNet loads."""
