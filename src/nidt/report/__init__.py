"""The HTML report. `summary` gathers what the other modules measure and word, and `page` lays it out."""
