"""Each event's chance of being a point source's. `observation.point_source` is the way in."""
