"""The HTML report. `summary` measures, `tasks` knows each kind of target, and `page` lays it out."""
