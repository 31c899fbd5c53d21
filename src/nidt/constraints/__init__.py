"""What a user can hold a model to, and the `when=` language, which is parsed and never run as Python."""

from nidt.constraints.declarations import Bounds, Constraint, FlipGap, GroupGap, Monotone

__all__ = ["Bounds", "Constraint", "FlipGap", "GroupGap", "Monotone"]
