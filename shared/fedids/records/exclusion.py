"""The reasons for which a site leaves a column out before training. Schema discovery has further ones."""

from enum import StrEnum


class Exclusion(StrEnum):
    """Why a column is no feature. The value is shown to users, and is stored in metrics.json."""

    # By the column's name, or as a known dataset's.
    ADDRESS = "an address"
    SOURCE_PORT = "a source port"
    TIME = "a time"
    IDENTIFIER = "an identifier"
    OTHER_LABEL = "another label column"
    FROM_THE_LABEL = "worked out from the label"
    TESTBED = "describes the testbed, not the attack"
    CORRUPT = "corrupt in the published files"
    NOT_IN_FLOW_RECORD = "not part of the flow record"

    # By the user's choices.
    LABEL = "the label"
    ENTITY = "the entity"
    DROPPED = "dropped on request"
    NOT_ALLOWED = "not among those allowed"
    PARTITION = "names the site"
