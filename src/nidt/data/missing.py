"""The spellings of a missing value, in lower case."""

# What Python prints for a missing value, so a column that went through `astype(str)` holds these.
PRINTED_MISSING = frozenset({"", "nan", "nat", "<na>", "none"})
# These mean a missing value among labels, and in any column of a file.
MISSING_WORDS = frozenset({"", "?", "n/a", "#n/a", "#na", "<na>", "nan", "nat", "null", r"\n"})
# These do among a file's numbers and dates. As labels they may mean Namibia, no insurance or a negative test.
MISSING_AMONG_NUMBERS = MISSING_WORDS | {"na", "n.a.", "none", "missing", "-", "--", ".", "\u2013", "\u2014"}
