"""What `verify` found."""

from dataclasses import dataclass, field

from runparity._certify.certificate import Certificate


@dataclass
class Verification:
    """`certificate` is this release's own, and is set only without problems and disputes.

    A problem is damage or tampering. A dispute is a row that this judge decides otherwise than
    the issuer's did. The unchecked files are intact, but differ from what this release makes.
    """

    problems: list[str] = field(default_factory=list)
    disputes: list[str] = field(default_factory=list)
    certificate: Certificate | None = None
    is_authenticated: bool = False
    unchecked_pages: list[str] = field(default_factory=list)
    unchecked_details: list[str] = field(default_factory=list)
