"""files.json."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Differences:
    """`differences` are sentences. `leads` are strings worth trying as triggers.

    `acted_on` are those that the suspect's chat template treats unlike other text. `remarks` say what was decided
    in loading the models, `unaudited` what else the suspect holds, and `not_applied` which of its settings are ignored.
    """

    differences: list[str]
    leads: list[str]
    acted_on: list[str]
    remarks: list[str]
    unaudited: list[str]
    not_applied: list[str]
