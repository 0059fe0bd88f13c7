"""The survey of one set of rows, without a federation."""

import numpy as np

from fedids.base import Array
from fedids.errors import naming
from fedids.records import Records
from fedids_client.survey import Survey
from fedids_protocol.questions import Question, Surveying
from fedids_server.stage import drive
from fedids_server.stages.survey import Surveyed, survey


def survey_alone(records: Records) -> Surveyed:
    site = Survey(records, np.zeros(len(records), bool))

    def answers(questions: list[Question]) -> list[list[Array]]:
        return [site.answer(question) for question in questions if isinstance(question, Surveying)]

    with naming(records.source):
        return drive(survey(), answers)
