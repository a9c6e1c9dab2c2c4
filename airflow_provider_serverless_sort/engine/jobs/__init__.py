"""The sort: inspect, plan, sample, map, reduce, commit. `coordinator` reads as that list does."""
