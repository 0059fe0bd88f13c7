"""The survey of some rows in the clear, without a federation."""

from collections.abc import Sequence

import numpy as np

from fedids.base import Array
from fedids.errors import naming
from fedids.records import Records
from fedids_client.survey import Survey
from fedids_protocol.questions import Question, Surveying
from fedids_server.stage import drive
from fedids_server.stages.survey import Surveyed, survey


def survey_alone(records: Records) -> Surveyed:
    return survey_together([(records, np.zeros(len(records), bool))])


def survey_together(sites: Sequence[tuple[Records, Array]]) -> Surveyed:
    """Each site's records, and which of them are for testing."""
    surveys = [Survey(*site) for site in sites]

    def totals(question: Surveying) -> list[Array]:
        return [sum(parts[1:], parts[0]) for parts in zip(*(each.answer(question) for each in surveys), strict=True)]

    def answers(questions: list[Question]) -> list[list[Array]]:
        return [totals(question) for question in questions if isinstance(question, Surveying)]

    with naming(sites[0][0].source):
        return drive(survey(), answers)
