"""From a table to a fitted model; `pipeline.fit` is the way in."""
