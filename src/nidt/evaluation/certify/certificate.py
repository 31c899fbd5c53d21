"""What `certify` returns: an audit that prints itself."""

import msgspec

from nidt.evaluation.certify.results import Audit, Finding
from nidt.evaluation.certify.text import describe


class Certificate(Audit, frozen=True):
    """Print it for text, or call `to_json` for every digit."""

    @property
    def violations(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.verdict == "violated")

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self), indent=2).decode()

    def __repr__(self) -> str:
        return describe(self)
