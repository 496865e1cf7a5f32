"""The networks that read tracks, and their inputs."""
