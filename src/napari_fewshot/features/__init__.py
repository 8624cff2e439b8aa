"""The pretrained networks, the device they run on, and the cache of what they compute."""
