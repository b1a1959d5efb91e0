"""Lending books."""

from datetime import date, timedelta

from .fines import fine

LOAN_DAYS = 14


def due_date(borrowed: date) -> date:
    return borrowed + timedelta(days=LOAN_DAYS)


def owed(borrowed: date, returned: date) -> int:
    return fine((returned - due_date(borrowed)).days)
