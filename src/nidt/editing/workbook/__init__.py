"""A page as a spreadsheet that people read, score rows in and edit, and the way back to a model.

`layout` lists the tables. `writing` sets them on the Page sheet, with formulas on the Score sheet and the
model itself on a hidden one. `reading` applies to that model whatever differs on the Page sheet.
"""

PAGE, SCORE, LOOKUPS, STORED = "Page", "Score", "Lookups", "Model"
SCORED_SHEET = "nidt_page"  # a defined name, which stays with the Page sheet when that is renamed
NEEDS_EXTRA = 'A workbook needs the excel extra. In a clone of nidt, run: pip install ".[excel]"'
