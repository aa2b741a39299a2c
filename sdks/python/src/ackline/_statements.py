"""What comes of a statement, as the core takes it."""

import json
from typing import Any

from ackline._errors import InvalidArgumentError, causes
from ackline._work import describe

NOT_AWAITED = "a blocking client cannot use an async driver; connect with ackline.aio"


def encode_answer(answer: Any) -> str:
    try:
        return json.dumps(answer if isinstance(answer, int) else [list(row) for row in answer])
    except TypeError as error:
        message = "the database's adapter must return rows of text, or a count of changed rows"
        raise InvalidArgumentError(message) from error


def error_text(error: BaseException) -> str:
    # SQLAlchemy's wrapper quotes the parameters, which hold payloads.
    beneath = getattr(error, "orig", None)
    first = beneath if isinstance(beneath, BaseException) else error
    return "; ".join(dict.fromkeys(map(describe, causes(first))))
